"""Exact search over the vectors of one release."""

import threading
from collections.abc import Collection
from dataclasses import dataclass

import faiss
import numpy as np

from spred_reid.indexer.arrays import Floats, Ids, Mask, Vectors

_ROW = np.dtype(
    [
        ("crop_id", np.int64),
        ("camera_id", np.int64),
        ("time", np.float64),
        ("present", np.bool_),
    ],
    align=True,
)


@dataclass(frozen=True)
class Filter:
    """Which crops qualify. Times are inclusive epoch seconds; an undated crop fails either."""

    camera_ids: Collection[int] | None = None
    since: float | None = None
    until: float | None = None


@dataclass(frozen=True)
class Hits:
    """Crops, most similar first, with their cosines, out of the `searched` that qualified."""

    crop_ids: Ids
    scores: Vectors
    searched: int


class ExactIndex:
    """Scores every qualifying vector. Safe to share between threads, which faiss alone is not."""

    def __init__(self, dimensions: int) -> None:
        self._vectors = faiss.IndexFlatIP(dimensions)
        self._rows = np.zeros(0, _ROW)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return int(self._rows["present"].sum())

    def add(self, crop_ids: Ids, vectors: Vectors, camera_ids: Ids, times: Floats) -> None:
        """Add crops that are not yet in the index. An unknown time is NaN."""
        rows = np.rec.fromarrays(
            [crop_ids, camera_ids, times, np.ones(len(crop_ids), np.bool_)], dtype=_ROW
        )
        with self._lock:
            start = self._vectors.ntotal
            if start + len(rows) > len(self._rows):
                self._rows = np.concatenate([self._rows, np.zeros(max(start, len(rows)), _ROW)])
            self._vectors.add(vectors)
            self._rows[start : start + len(rows)] = rows

    def remove(self, crop_ids: Collection[int]) -> None:
        """Hide crops from every later search; unknown ids are ignored."""
        with self._lock:
            self._rows["present"][np.isin(self._rows["crop_id"], list(crop_ids))] = False

    def search(self, query: Vectors, k: int, only: Filter | None = None) -> Hits:
        """The k qualifying crops nearest to a (D,) query, or all of them when there are fewer."""
        with self._lock:
            qualifies = self._qualifying(only or Filter())
            searched = int(np.count_nonzero(qualifies))
            parameters = None
            if searched < len(qualifies):
                bitmap = np.packbits(qualifies, bitorder="little")
                # faiss's stubs lack these forms, which keep their arguments alive.
                parameters = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bitmap))  # type: ignore[call-arg, arg-type]
            scores, rows = self._vectors.search(query[None], k, params=parameters)
            found = rows[0] >= 0  # faiss pads a short result with -1
            return Hits(self._rows["crop_id"][rows[0, found]], scores[0, found], searched)

    def _qualifying(self, only: Filter) -> Mask:
        rows = self._rows[: self._vectors.ntotal]
        qualifies: Mask = rows["present"].copy()
        if only.camera_ids is not None:
            qualifies &= np.isin(rows["camera_id"], list(only.camera_ids))
        if only.since is not None:
            qualifies &= rows["time"] >= only.since
        if only.until is not None:
            qualifies &= rows["time"] <= only.until
        return qualifies
