"""DBSCAN on the Jaccard distance, with settings that the data chooses."""

from itertools import compress

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.pseudo_labels.jaccard import Bonus, Neighbours, in_blocks

OUTLIER = -1
# (k1, k2, min points), for people with from 2 to about 30 tracks each.
_NEIGHBOURHOODS = ((2, 1, 2), (6, 2, 2), (10, 3, 3), (14, 4, 3), (20, 6, 4), (30, 6, 4))
_RADII = (0.55, 0.6, 0.65, 0.7)
SAME_CAMERA_PENALTY = 0.08
"""Crops from one camera look alike, and would crowd the other cameras out of a neighbourhood."""
_LEEWAY = 0.05
_JUDGED = 5000  # crops, evenly spread, on which a clustering's separation is measured


def cluster(
    features: Tensor,
    camera_ids: Ids,
    same_camera_penalty: float = SAME_CAMERA_PENALTY,
    bonus: Bonus | None = None,
) -> Ids:
    """Cluster (N, D) unit features under several settings, and keep the best separated result.

    By appearance alone, merging lookalikes costs almost no separation, and training on the merged
    clusters then hides the difference for good. So unless a bonus tells them apart, the finest
    result is kept that is nearly the best and leaves out no more tracks.

    Agreement with the labels would be a poor judge: training has pulled each person's labelled
    crops together, so the finest clustering always agrees best.
    """
    neighbours = Neighbours.of(features, camera_ids, same_camera_penalty, bonus)
    candidates = []
    for k1, k2, min_points in _NEIGHBOURHOODS:
        distances = neighbours.jaccard_distances(k1=k1, k2=k2)
        candidates += [dbscan(neighbours, distances, eps=e, min_points=min_points) for e in _RADII]
    scores = np.array([separation(features, clusters, neighbours) for clusters in candidates])
    best = candidates[scores.argmax()]
    if bonus:
        return best
    nearly_best = compress(candidates, scores >= (1 - _LEEWAY) * scores.max())
    as_complete = (c for c in nearly_best if np.sum(c == OUTLIER) <= np.sum(best == OUTLIER))
    return max([best, *as_complete], key=np.max)


def separation(features: Tensor, clusters: Ids, neighbours: Neighbours) -> float:
    """How much more like its own cluster than like the next a crop is, on average.

    This is the silhouette without its scaling. An outlier counts as zero, and a small cluster for
    less: the nearest few of any crop look well separated, whoever they show. Likeness counts the
    bonuses that speak for a crop's neighbours, as the clustering did.
    """
    if clusters.max() < 1:
        return -np.inf
    inside = torch.as_tensor(np.flatnonzero(clusters != OUTLIER), device=features.device)
    every = torch.as_tensor(clusters, device=features.device)
    own = every[inside]
    sizes = own.bincount()
    sums = features.new_zeros(len(sizes), features.shape[1]).index_add_(0, own, features[inside])
    stride = 1 + len(inside) // _JUDGED
    judged, mine = features[inside[::stride]], own[::stride, None]
    theirs = every[neighbours.rows[inside[::stride], 1:]]
    bonuses = neighbours.bonuses[inside[::stride], 1:].clamp(min=0) * (theirs != OUTLIER)

    def margins(block: slice) -> Tensor:
        similarity = judged[block] @ sums.T
        similarity.scatter_add_(1, theirs[block].clamp(min=0), bonuses[block])
        to_own = (similarity.gather(1, mine[block]) - 1) / (sizes[mine[block]] - 1).clamp(min=1)
        to_next = (similarity / sizes).scatter(1, mine[block], -1).amax(dim=1, keepdim=True)
        return (to_own - to_next) * _credit(sizes[mine[block]])

    return float(in_blocks(margins, judged, len(sizes)).mean()) * len(inside) / len(features)


def dbscan(neighbours: Neighbours, distances: Tensor, *, eps: float, min_points: int) -> Ids:
    """Each crop's cluster, numbered from 0, or OUTLIER."""
    rows, near = neighbours.rows, distances <= eps + 1e-6
    core = near.sum(dim=1) >= min_points
    reaches_core = near & core[rows]
    crop, place = (reaches_core & core[:, None]).nonzero().T
    component = components(len(rows), crop.cpu().numpy(), rows[crop, place].cpu().numpy())
    # A crop joins its nearest core crop, which for a core crop is itself.
    nearest = distances.masked_fill(~reaches_core, torch.inf).argmin(dim=1, keepdim=True)
    joined = component[rows.gather(1, nearest).squeeze(1).cpu().numpy()]
    clustered = reaches_core.any(dim=1).cpu().numpy()
    clusters = np.full(len(rows), OUTLIER)
    clusters[clustered] = np.unique(joined[clustered], return_inverse=True)[1]
    return clusters


def components(count: int, first: Ids, second: Ids) -> Ids:
    """Number `count` things so that those linked, `first[i]` with `second[i]`, share a number."""
    links = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return connected_components(links, directed=False)[1].astype(np.int64)


def _credit(sizes: Tensor) -> Tensor:
    return 1 - 1 / sizes.float()
