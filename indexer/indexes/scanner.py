"""Score chosen rows of float16 vectors exactly. faiss reads them ten times as fast as NumPy."""

import threading
from typing import Any

import faiss
import numpy as np

from spred_reid.indexer.arrays import Halves, Ids, Vectors

_ROWS_AT_ONCE = 4096


class Scanner(threading.local):
    """Each thread has a faiss index that owns no vectors, and room to gather scattered rows."""

    def __init__(self, dimensions: int) -> None:
        faiss.omp_set_num_threads(1)  # for this thread: one query is too little work to share
        self._index: Any = faiss.IndexScalarQuantizer(
            dimensions, faiss.ScalarQuantizer.QT_fp16, faiss.METRIC_INNER_PRODUCT
        )
        self._gathered = np.empty((_ROWS_AT_ONCE, dimensions), np.float16)

    def best(self, vectors: Halves, rows: Ids, query: Vectors, k: int) -> tuple[Vectors, Ids]:
        """The best k of some ascending rows, and their scores. A tie goes to the lower row."""
        scores, found = [np.empty(0, np.float32)], [rows[:0]]
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[start : start + _ROWS_AT_ONCE]
            if part[-1] - part[0] < len(part):
                block = vectors[part[0] : part[-1] + 1]
            else:  # in its default mode, `take` would write to a buffer first
                block = vectors.take(part, axis=0, out=self._gathered[: len(part)], mode="clip")
            top, places = self._search(block, query, min(k, len(part)))
            scores.append(top)
            found.append(part[places])
        all_scores, all_rows = np.concatenate(scores), np.concatenate(found)
        order = np.lexsort((all_rows, -all_scores))[:k]
        return all_scores[order], all_rows[order]

    def _search(self, block: Halves, query: Vectors, k: int) -> tuple[Vectors, Ids]:
        index, address = self._index, faiss.swig_ptr(block.view(np.uint8))
        index.codes = type(index.codes).create_view(address, block.nbytes, index.codes.owner)
        index.ntotal = len(block)
        scores, places = index.search(query[None], k)
        return scores[0], places[0]
