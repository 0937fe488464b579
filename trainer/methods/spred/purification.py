"""Neighbour prototype labelling, and its purification by new and old knowledge."""

import numpy as np
import torch
from torch import Tensor

from spred_reid.indexer.arrays import Floats, Ids
from spred_reid.trainer.job import UNKNOWN
from spred_reid.trainer.pseudo_labels.clustering import OUTLIER, dbscan
from spred_reid.trainer.pseudo_labels.jaccard import Neighbours

_CONFIDENCE = 0.7
_NEW_OVERLAP, _OLD_OVERLAP = 0.1, 0.6


def confidence(logits: Tensor) -> Tensor:
    """For (N, L) logits, the best prototype's share when set against the second best alone."""
    best, second = logits.topk(2).values.T
    return torch.sigmoid(best - second)


def nearest_prototype(logits: Tensor) -> Tensor:
    """Each crop's candidate label, or UNKNOWN."""
    return logits.argmax(dim=1).masked_fill(confidence(logits) <= _CONFIDENCE, UNKNOWN)


def cluster(pooled: Tensor, camera_ids: Ids) -> Ids:
    """The paper's clusters. Its thresholds were tuned on raw features, so these are not unit."""
    neighbours = Neighbours.of(pooled, camera_ids)
    return dbscan(neighbours, neighbours.jaccard_distances(k1=30, k2=6), eps=0.5, min_points=3)


def overlap(labels: Ids, clusters: Ids) -> Floats:
    """For each crop, the IoU of those that share its label and those that share its cluster."""
    both = _sizes(labels * (clusters.max() + 2) + clusters)
    shares = both / (_sizes(labels) + _sizes(clusters) - both)
    return np.where((labels == UNKNOWN) | (clusters == OUTLIER), 0, shares)


def purify(labels: Ids, candidates: Ids, new_clusters: Ids, old_clusters: Ids) -> Ids:
    """The labels, and those candidates that either clustering bears out."""
    proposed = np.where(labels == UNKNOWN, candidates, labels)
    new, old = overlap(proposed, new_clusters), overlap(proposed, old_clusters)
    return np.where((new > _NEW_OVERLAP) | (old > _OLD_OVERLAP), proposed, labels)


def _sizes(groups: Ids) -> Ids:
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return sizes[group]
