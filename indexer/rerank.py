"""Reorder a query's nearest crops by the neighbours they share with it (Zhong et al., CVPR 2017).

Only the crops that were found take part, so nothing is computed ahead of a query.
"""

import numpy as np

from spred_reid.indexer.arrays import Vectors

CANDIDATES = 200
_NEIGHBOURS, _SMOOTHED_OVER = 20, 6
_COSINE_SHARE = 0.3


def rerank(query: Vectors, found: Vectors) -> Vectors:
    """New scores for the (N, D) vectors nearest to a (D,) query, which come nearest first."""
    cosines, overlap = found @ query, np.zeros(len(found), np.float32)
    everyone = np.vstack([query, found[:CANDIDATES]])
    similarity = everyone @ everyone.T
    ranked = np.sort(similarity)

    def nearest(count: int) -> Vectors:
        return np.asarray(similarity >= ranked[:, [-min(count, len(ranked))]], np.float32)

    near = nearest(_NEIGHBOURS)
    np.fill_diagonal(near, 1)
    weights = _shares(nearest(_SMOOTHED_OVER)) @ _shares(near * near.T * np.exp(2 * similarity))
    shared = np.minimum(weights[0], weights[1:]).sum(axis=1)
    overlap[:CANDIDATES] = shared / (2 - shared)
    return np.asarray(_COSINE_SHARE * cosines + (1 - _COSINE_SHARE) * overlap, np.float32)


def _shares(weights: Vectors) -> Vectors:
    shares: Vectors = weights / weights.sum(axis=1, keepdims=True)
    return shares
