"""Score chosen rows of float16 vectors exactly. faiss reads them ten times as fast as NumPy."""

import threading
from typing import Any

import faiss
import numpy as np

from spred_reid.indexer.arrays import Halves, Ids, Vectors

_ROWS_AT_ONCE = 4096


class Scanner(threading.local):
    """Each thread gathers rows into a small faiss index of its own, whose memory it reuses."""

    def __init__(self, dimensions: int) -> None:
        faiss.omp_set_num_threads(1)  # for this thread: one query is too little work to share
        self._index: Any = faiss.IndexScalarQuantizer(
            dimensions, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT
        )
        self._index.add(np.zeros((_ROWS_AT_ONCE, dimensions), np.float32))
        codes = faiss.rev_swig_ptr(self._index.codes.data(), self._index.codes.size())
        self._gathered = codes.view(np.float16).reshape(-1, dimensions)

    def best(self, vectors: Halves, rows: Ids, query: Vectors, k: int) -> tuple[Vectors, Ids]:
        """The best k of those rows, and their scores. A tie goes to the lower row."""
        scores, found = [np.empty(0, np.float32)], [rows[:0]]
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            # In its default mode, `take` would write to a buffer first.
            vectors.take(part, axis=0, out=self._gathered[: len(part)], mode="clip")
            self._index.ntotal = len(part)
            top, places = self._index.search(query[None], min(k, len(part)))
            scores.append(top[0])
            found.append(part[places[0]])
        all_scores, all_rows = np.concatenate(scores), np.concatenate(found)
        order = np.lexsort((all_rows, -all_scores))[:k]
        return all_scores[order], all_rows[order]
