"""Score chosen rows of float16 vectors exactly. faiss reads them ten times as fast as NumPy."""

import threading
from typing import Any

import faiss
import numpy as np

from spred_reid.indexer.arrays import Halves, Ids, Vectors

_ROWS_AT_ONCE = 4096


class Scanner(threading.local):
    """Each thread has a faiss scanner, and room to gather scattered rows."""

    def __init__(self, dimensions: int) -> None:
        faiss.omp_set_num_threads(1)  # for this thread: one query is too little work to share
        self._format = faiss.ScalarQuantizer(dimensions, faiss.ScalarQuantizer.QT_fp16)
        # With no ids, and as list 0, it names each vector by its place.
        self._scanner: Any = self._format.select_InvertedListScanner(  # type: ignore[attr-defined]
            faiss.METRIC_INNER_PRODUCT, None, True, None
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
        query = np.ascontiguousarray(query, np.float32)
        self._scanner.set_query(faiss.swig_ptr(query))
        self._scanner.set_list(0, 0)
        # The best so far, as a heap in no useful order.
        scores, places = np.full(k, -np.inf, np.float32), np.zeros(k, np.int64)
        codes = faiss.swig_ptr(block.view(np.uint8))
        heap = faiss.swig_ptr(scores), faiss.swig_ptr(places)
        self._scanner.scan_codes(len(block), codes, None, *heap, k)
        return scores, places
