"""Check an index against brute force over the vectors that it should hold."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from spred_reid.indexer.arrays import Halves
from spred_reid.indexer.index import Index

_PROBES = 100


def recall_at_10(index: Index, blocks: Iterator[Halves]) -> float | None:
    """The share of the true ten nearest that is found, probing with some of the vectors."""
    first = next(blocks, None)
    if first is None:
        return None
    probes = np.random.default_rng(0).permutation(first)[:_PROBES].astype(np.float32)
    best = np.empty((len(probes), 0), np.float32)
    for block in chain([first], blocks):
        best = np.hstack([best, probes @ block.astype(np.float32).T])
        best = np.sort(np.partition(best, -min(10, best.shape[1]))[:, -10:])
    # By score, not by id, so that a tie between identical crops is not a miss.
    found = [
        np.sum(index.search(probe, len(scores)).scores >= scores[0] - 1e-5)
        for probe, scores in zip(probes, best, strict=True)
    ]
    return float(np.sum(found) / best.size)
