"""An index in this process's memory: exact while small, a shortlist with rescoring when large.

A search works on one snapshot and takes no lock. A change writes beyond the snapshot's rows, or
into copies, and then publishes the next.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import itemgetter, or_
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from spred_reid.indexer.arrays import Floats, Halves, Ids, Mask, Vectors
from spred_reid.indexer.index import EVERYTHING, Filter, Hits, Rows
from spred_reid.indexer.indexes.scanner import Scanner
from spred_reid.indexer.indexes.shortlist import Compressed, Shortlist

EXACT_UP_TO = 50_000
_SHORTEST_LIST, _LISTED_PER_HIT = 1024, 16
_FEWEST_JUDGED = 10
_FEW_CAMERAS = 8  # up to which comparing with each is quicker than a look-up
_LISTING_COST = 1 / 60  # of a rough look at a row, against fetching it and scoring it exactly
_DOUBT = 3  # standard deviations by which a rough score may understate the exact one


class _Columns(NamedTuple):
    crop_ids: Ids
    vectors: Halves
    camera_ids: NDArray[np.int32]
    times: Floats

    def each(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Self:
        return type(self)(*(change(column) for column in cast(tuple[Any, ...], self)))

    def write(self, rows: slice, block: Rows) -> None:
        self.crop_ids[rows], self.vectors[rows], self.camera_ids[rows], self.times[rows] = block


@dataclass(frozen=True)
class _Snapshot:
    columns: _Columns
    """With room to spare."""
    present: Mask
    """One for each row in use."""
    shortlist: Shortlist | None = None
    listed: int = 0
    """The shortlist covers the rows before this one."""


class LocalIndex:
    def __init__(
        self,
        dimensions: int,
        shortlist: Callable[[Halves], Shortlist] | None = Compressed,
        exact_up_to: int = EXACT_UP_TO,
    ) -> None:
        self._new_shortlist, self._exact_up_to = shortlist, exact_up_to
        self._scanner = Scanner(dimensions)
        vectors = np.empty((0, dimensions), np.float16)
        columns = _Columns(np.empty(0, np.int64), vectors, np.empty(0, np.int32), np.empty(0))
        self._now = _Snapshot(columns, np.empty(0, np.bool_))

    @property
    def kind(self) -> str:
        shortlist = self._now.shortlist
        return shortlist.kind if shortlist else "faiss exact, on the CPU"

    def __len__(self) -> int:
        return int(np.count_nonzero(self._now.present))

    def add(self, blocks: Iterable[Rows]) -> None:
        now = self._now
        columns, used = now.columns, len(now.present)
        for block in blocks:
            end = used + len(block[0])
            if end > len(columns.crop_ids):
                columns = columns.each(partial(_with_room, used=used, rows=2 * end))
            columns.write(slice(used, end), block)
            used = end
        if added := used - len(now.present):
            present = np.append(now.present, np.ones(added, np.bool_))
            self._publish(replace(now, columns=columns, present=present))

    def remove(self, crop_ids: Collection[int]) -> None:
        now = self._now
        present = now.present & ~np.isin(now.columns.crop_ids[: len(now.present)], list(crop_ids))
        if 2 * np.count_nonzero(present) < len(present):  # reclaim the memory
            rows = np.flatnonzero(present)
            self._publish(_Snapshot(now.columns.each(itemgetter(rows)), present[rows]))
        else:
            self._publish(replace(now, present=present))

    def settle(self) -> None:
        """Every change here is complete when it returns."""

    def search(self, query: Vectors, k: int, only: Filter = EVERYTHING) -> Hits:
        now = self._now
        qualifies = _qualifying(now, only)
        searched = int(np.count_nonzero(qualifies))
        rows = self._candidates(now, qualifies, searched, query, k)
        scores, rows = self._scanner.best(now.columns.vectors, rows, query, k)
        return Hits(now.columns.crop_ids[rows], scores, now.columns.vectors[rows], searched)

    def _candidates(
        self, now: _Snapshot, qualifies: Mask, searched: int, query: Vectors, k: int
    ) -> Ids:
        """Qualifying rows, in order, among which are the k nearest: as few as it is cheap to find.

        The shortlist grows until what it leaves out is unlikely to beat what it holds. Where
        that would cost more than scoring every row that qualifies, those are the answer.
        """
        k = max(k, _FEWEST_JUDGED)
        length = max(_SHORTEST_LIST, _LISTED_PER_HIT * k * len(qualifies) // max(searched, 1))
        worthwhile = min(now.listed, searched - _LISTING_COST * now.listed)
        while now.shortlist and length <= min(worthwhile, now.shortlist.longest):
            rough, rows = now.shortlist.nearest(query, length)
            kept = np.flatnonzero((rows >= 0) & (rows < now.listed))  # faiss pads with -1
            kept = kept[qualifies[rows[kept]]]
            kept = kept[rows[kept].argsort()]
            if len(kept) > 2 * k:
                exact, best = self._scanner.best(now.columns.vectors, rows[kept], query, len(kept))
                if _settled(exact, kept[rows[kept].searchsorted(best)], rough, k):
                    unlisted = now.listed + np.flatnonzero(qualifies[now.listed :])
                    return np.append(np.sort(best[:k]), unlisted)
            length *= 4
        return np.flatnonzero(qualifies)

    def _publish(self, now: _Snapshot) -> None:
        used = len(now.present)
        # The newest rows are scored exactly until there are enough to be worth listing.
        due = now.listed + self._exact_up_to // 8 if now.shortlist else self._exact_up_to
        if self._new_shortlist and used > due:
            vectors = now.columns.vectors[:used]
            shortlist = now.shortlist or self._new_shortlist(vectors)
            now = replace(now, shortlist=shortlist.covering(vectors), listed=used)
        self._now = now


def _with_room(column: NDArray[Any], used: int, rows: int) -> NDArray[Any]:
    """The spare rows take no memory until they are written."""
    roomy = np.empty((rows, *column.shape[1:]), column.dtype)
    roomy[:used] = column[:used]
    return roomy


def _qualifying(now: _Snapshot, only: Filter) -> Mask:
    qualifies, used = now.present, len(now.present)
    if only.camera_ids is not None:
        wanted, cameras = list(only.camera_ids), now.columns.camera_ids[:used]
        if 0 < len(wanted) <= _FEW_CAMERAS:
            qualifies = qualifies & reduce(or_, (cameras == camera for camera in wanted))
        else:
            qualifies = qualifies & np.isin(cameras, wanted)
    if only.since is not None:
        qualifies = qualifies & (now.columns.times[:used] >= only.since)
    if only.until is not None:
        qualifies = qualifies & (now.columns.times[:used] <= only.until)
    return qualifies


def _settled(exact: Vectors, places: Ids, rough: Vectors, k: int) -> bool:
    """Given exact scores, best first, and where each stood in a list of rough ones.

    The best k must have stood early, and must beat the end of the list by more than it errs.
    """
    errors = exact - rough[places]
    early = np.mean(places[:k] < len(rough) / 3) >= 0.99
    return bool(early and exact[k - 1] >= rough[-1] + errors.mean() + _DOUBT * errors.std())
