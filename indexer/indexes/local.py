"""An index in this process's memory: exact while small, a shortlist with rescoring when large.

A search works on one snapshot and takes no lock. A change writes beyond the snapshot's rows, or
into copies, and then publishes the next.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from spred_reid.indexer.arrays import Halves, Ids, Mask, Vectors
from spred_reid.indexer.index import EVERYTHING, Filter, Hits, Rows, spread_over
from spred_reid.indexer.indexes.scanner import Scanner
from spred_reid.indexer.indexes.shortlist import Compressed, Shortlist

EXACT_UP_TO = 50_000
_SHORTEST_LIST, _LISTED_PER_HIT, _LISTED_PER_EXTRA = 1024, 16, 4
_FEWEST_JUDGED = 10
_LISTING_COST = 1 / 60  # of a rough look at a row, against fetching it and scoring it exactly
_DOUBT = 3  # standard deviations by which a rough score may understate the exact one


@dataclass(frozen=True)
class _Snapshot:
    columns: Rows
    """With room to spare."""
    present: Mask
    """One for each row in use."""
    by_track: Ids = field(default_factory=lambda: np.empty(0, np.int64))
    """Those rows, in the order of their track keys."""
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
        self._now = _Snapshot(Rows.blank(0, dimensions), np.empty(0, np.bool_))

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
            end = used + len(block)
            if end > len(columns):
                columns, full = Rows.blank(2 * end, columns.vectors.shape[1]), columns
                columns[:used] = full[:used]
            columns[used:end] = block
            used = end
        if added := used - len(now.present):
            present = np.append(now.present, np.ones(added, np.bool_))
            self._publish(replace(now, columns=columns, present=present))

    def remove(self, crop_ids: Collection[int]) -> None:
        now = self._now
        present = now.present & ~np.isin(now.columns.crop_ids[: len(now.present)], list(crop_ids))
        if 2 * np.count_nonzero(present) < len(present):  # reclaim the memory
            rows = np.flatnonzero(present)
            self._publish(_Snapshot(now.columns[rows], present[rows]))
        else:
            self._publish(replace(now, present=present))

    def settle(self) -> None:
        """Every change here is complete when it returns."""

    def search(self, query: Vectors, k: int, only: Filter = EVERYTHING, up_to: int = 0) -> Hits:
        now = self._now
        qualifies = now.present & only.admits(now.columns[: len(now.present)])
        searched = int(np.count_nonzero(qualifies))
        rows = self._candidates(now, qualifies, searched, query, k, up_to)
        scores, rows = self._scanner.best(now.columns.vectors, rows, query, max(k, up_to))
        return Hits(now.columns[rows], scores, searched)

    def frames(self, track_keys: Ids, most: int) -> Rows:
        now = self._now
        keys = now.columns.track_keys[: len(now.present)]
        starts, stops = (keys.searchsorted(track_keys + n, sorter=now.by_track) for n in (0, 1))
        rows = now.by_track[spread_over(starts, stops, most)]
        return now.columns[rows[now.present[rows]]]

    def _candidates(
        self, now: _Snapshot, qualifies: Mask, searched: int, query: Vectors, k: int, up_to: int
    ) -> Ids:
        """Qualifying rows, in order, among which are the k nearest: as few as it is cheap to find.

        The shortlist grows until what it leaves out is unlikely to beat what it holds. Where
        that would cost more than scoring every row that qualifies, those are the answer.
        """
        k = max(k, _FEWEST_JUDGED)
        listed = max(_LISTED_PER_HIT * k, _LISTED_PER_EXTRA * up_to)
        length = max(_SHORTEST_LIST, listed * len(qualifies) // max(searched, 1))
        worthwhile = min(now.listed, searched - _LISTING_COST * now.listed)
        while now.shortlist and length <= min(worthwhile, now.shortlist.longest):
            rough, rows = now.shortlist.nearest(query, length)
            kept = np.flatnonzero((rows >= 0) & (rows < now.listed))  # faiss pads with -1
            kept = kept[qualifies[rows[kept]]]
            kept = kept[rows[kept].argsort()]
            if len(kept) > max(2 * k, up_to):
                exact, best = self._scanner.best(now.columns.vectors, rows[kept], query, len(kept))
                if _settled(exact, kept[rows[kept].searchsorted(best)], rough, k):
                    unlisted = now.listed + np.flatnonzero(qualifies[now.listed :])
                    return np.append(np.sort(best[: max(k, up_to)]), unlisted)
            length *= 4
        return np.flatnonzero(qualifies)

    def _publish(self, now: _Snapshot) -> None:
        used = len(now.present)
        if used > (known := len(now.by_track)):
            keys = now.columns.track_keys
            new = known + keys[known:used].argsort(kind="stable")
            places = keys[:known].searchsorted(keys[new], "right", now.by_track)
            now = replace(now, by_track=np.insert(now.by_track, places, new))
        # The newest rows are scored exactly until there are enough to be worth listing.
        due = now.listed + self._exact_up_to // 8 if now.shortlist else self._exact_up_to
        if self._new_shortlist and used > due:
            vectors = now.columns.vectors[:used]
            shortlist = now.shortlist or self._new_shortlist(vectors)
            now = replace(now, shortlist=shortlist.covering(vectors), listed=used)
        self._now = now


def _settled(exact: Vectors, places: Ids, rough: Vectors, k: int) -> bool:
    """Given exact scores, best first, and where each stood in a list of rough ones.

    The best k must have stood early, and must beat the end of the list by more than it errs.
    """
    errors = exact - rough[places]
    early = np.mean(places[:k] < len(rough) / 3) >= 0.99
    return bool(early and exact[k - 1] >= rough[-1] + errors.mean() + _DOUBT * errors.std())
