"""Quick, rough rankings of a large gallery, whose best rows are then scored exactly."""

import sys
import threading
from collections.abc import Callable
from copy import copy
from typing import Any, Protocol, Self

import faiss
import numpy as np

from spred_reid.indexer.arrays import Halves, Ids, Vectors

_VALUES_PER_CODE = 4
_TRAINING_ROWS = 4096
_ROWS_AT_ONCE = 16_384
_EFFECT_KEPT = 0.997
_SHARDS, _MOST_FROM_A_SHARD = 16, 2048


class Shortlist(Protocol):
    kind: str
    longest: int

    def covering(self, vectors: Halves) -> Self:
        """With the rows added that it lacks. Searches of the one it came from stay safe."""

    def nearest(self, query: Vectors, count: int) -> tuple[Vectors, Ids]:
        """Return up to `count` rough scores and rows, best first. It is at most `longest`."""


class Compressed:
    """A bit for each direction that matters, in codes that faiss scans with SIMD look-ups."""

    kind = "faiss PQ fast scan with rescoring, on the CPU"
    longest = sys.maxsize

    def __init__(self, vectors: Halves) -> None:
        """Learns its codes from these, and holds none of them yet."""
        rows = np.random.default_rng(0).permutation(len(vectors))[:_TRAINING_ROWS]
        sample = vectors[rows].astype(np.float32)
        variances, directions = (np.flip(part, -1) for part in np.linalg.eigh(sample.T @ sample))
        # A direction moves a score by its variance in the query times that in the crop.
        effect = np.cumsum(variances**2)
        codes = 1 + int(effect.searchsorted(_EFFECT_KEPT * effect[-1])) // _VALUES_PER_CODE
        most = len(variances) // _VALUES_PER_CODE
        codes = min(max(codes, most // 2), most)  # later crops may vary in other directions
        # Deal the directions out to and fro, so that each code has as much to say.
        dealt = np.arange(codes * _VALUES_PER_CODE).reshape(_VALUES_PER_CODE, -1)
        dealt[1::2] = dealt[1::2, ::-1]
        self._rotation = directions[:, dealt.T.ravel()]
        self._codes: Any = faiss.IndexPQFastScan(dealt.size, codes, 4, faiss.METRIC_INNER_PRODUCT)
        self._codes.train(sample @ self._rotation)

    def covering(self, vectors: Halves) -> Self:
        longer = copy(self)
        longer._codes = faiss.clone_index(self._codes)
        for start in range(self._codes.ntotal, len(vectors), _ROWS_AT_ONCE):
            block = vectors[start : start + _ROWS_AT_ONCE].astype(np.float32)
            longer._codes.add(block @ self._rotation)
        return longer

    def nearest(self, query: Vectors, count: int) -> tuple[Vectors, Ids]:
        scores, rows = self._codes.search(query[None] @ self._rotation, count)
        return scores[0], rows[0]


class Flat:
    """Every vector in full, which suits a GPU. There faiss allows one call at a time.

    A GPU index gives at most 2,048 results, so the rows are dealt in turn to several of them.
    """

    kind = "faiss flat with rescoring, on the GPU"
    longest = _SHARDS * _MOST_FROM_A_SHARD // 2

    def __init__(self, new_shard: Callable[[], Any]) -> None:
        self._shards, self._lock = [new_shard() for _ in range(_SHARDS)], threading.Lock()

    @classmethod
    def on_gpu(cls, vectors: Halves) -> Self:
        gpu: Any = faiss  # Its stubs describe the CPU build.
        resources, config = gpu.StandardGpuResources(), gpu.GpuIndexFlatConfig()
        resources.setTempMemory(2**28)  # It would take a share of the card that training needs.
        config.useFloat16 = True
        return cls(lambda: gpu.GpuIndexFlatIP(resources, vectors.shape[1], config))

    def covering(self, vectors: Halves) -> Self:
        for number, shard in enumerate(self._shards):
            own = vectors[number::_SHARDS]
            for start in range(shard.ntotal, len(own), _ROWS_AT_ONCE):
                block = own[start : start + _ROWS_AT_ONCE].astype(np.float32)
                with self._lock:
                    shard.add(block)
        return self

    def nearest(self, query: Vectors, count: int) -> tuple[Vectors, Ids]:
        each = -(-2 * count // _SHARDS)  # twice a fair share
        with self._lock:
            found = [shard.search(query[None], each) for shard in self._shards]
        scores, places = (np.concatenate(part) for part in zip(*found, strict=True))
        rows = places * _SHARDS + np.arange(_SHARDS)[:, None]
        # Below the last score of any one shard, that shard may hold rows that it did not list.
        sure = (places >= 0) & (scores >= scores[:, -1].max())
        best = np.argsort(-scores[sure], kind="stable")[:count]
        return scores[sure][best], rows[sure][best]
