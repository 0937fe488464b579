"""DBSCAN on the Jaccard distance, with settings that the data chooses."""

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.pseudo_labels.jaccard import Neighbours, in_blocks

OUTLIER = -1
# (k1, k2, min points), for people with from 2 to about 30 tracks each.
_NEIGHBOURHOODS = ((2, 1, 2), (6, 2, 2), (10, 3, 3), (14, 4, 3), (20, 6, 4), (30, 6, 4))
_RADII = (0.55, 0.6, 0.65, 0.7)
SAME_CAMERA_PENALTY = 0.08
"""Crops from one camera look alike, and would crowd the other cameras out of a neighbourhood."""
_JUDGED = 5000  # crops, evenly spread, on which a clustering's separation is measured


def cluster(
    features: Tensor, camera_ids: Ids, same_camera_penalty: float = SAME_CAMERA_PENALTY
) -> Ids:
    """Cluster (N, D) unit features under several settings, and keep the best separated result.

    Agreement with the labels would be a poor judge: training has pulled each person's labelled
    crops together, so the finest clustering always agrees best.
    """
    neighbours = Neighbours.of(features, camera_ids, same_camera_penalty)
    candidates = []
    for k1, k2, min_points in _NEIGHBOURHOODS:
        distances = neighbours.jaccard_distances(k1=k1, k2=k2)
        candidates += [dbscan(neighbours, distances, eps=e, min_points=min_points) for e in _RADII]
    return max(candidates, key=lambda clusters: separation(features, clusters))


def separation(features: Tensor, clusters: Ids) -> float:
    """How much more like its own cluster than like the next a crop is, on average.

    This is the silhouette without its scaling. An outlier counts as zero, and a small cluster for
    less: the nearest few of any crop look well separated, whoever they show.
    """
    if clusters.max() < 1:
        return -np.inf
    inside = torch.as_tensor(np.flatnonzero(clusters != OUTLIER), device=features.device)
    own = torch.as_tensor(clusters, device=features.device)[inside]
    sizes = own.bincount()
    sums = features.new_zeros(len(sizes), features.shape[1]).index_add_(0, own, features[inside])
    stride = 1 + len(inside) // _JUDGED
    judged, mine = features[inside[::stride]], own[::stride, None]

    def margins(block: slice) -> Tensor:
        similarity = judged[block] @ sums.T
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
