"""DBSCAN on the k-reciprocal Jaccard distance (Zhong et al., CVPR 2017), in linear memory."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from spred_reid.indexer.arrays import Floats, Ids

OUTLIER = -1
_CANDIDATES = 100  # a crop's distance is computed to this many nearest crops, and is 1 to the rest
_BLOCK = 2**24  # values held at once
# (k1, k2, min points), for people with from about 4 to about 30 crops each.
_NEIGHBOURHOODS = ((6, 2, 2), (10, 3, 3), (14, 4, 3), (20, 6, 4), (30, 6, 4))
_RADII = (0.5, 0.55, 0.6)


@dataclass(frozen=True)
class Neighbours:
    """Each crop's nearest crops, itself first: (N, K) rows and their cosines."""

    rows: Ids
    cosines: Floats


def cluster(features: Tensor) -> Ids:
    """Cluster (N, D) unit features under several settings, and keep the best separated result.

    Agreement with the labels would be a poor judge: training has pulled each person's labelled
    crops together, so the finest clustering always agrees best.
    """
    neighbours = nearest_neighbours(features)
    candidates = []
    for k1, k2, min_points in _NEIGHBOURHOODS:
        distances = jaccard_distances(neighbours, k1=k1, k2=k2)
        candidates += [dbscan(neighbours, distances, eps=e, min_points=min_points) for e in _RADII]
    return max(candidates, key=lambda clusters: separation(features, clusters))


def separation(features: Tensor, clusters: Ids) -> float:
    """How much more like its own cluster than like the next a crop is, on average.

    This is the silhouette without its scaling. An outlier counts as zero.
    """
    if clusters.max() < 1:
        return -np.inf
    inside = features[clusters != OUTLIER]
    own = torch.as_tensor(clusters[clusters != OUTLIER], device=features.device)
    sizes = own.bincount()
    sums = inside.new_zeros(len(sizes), inside.shape[1]).index_add_(0, own, inside)
    total, step = 0.0, max(1, _BLOCK // len(sizes))
    for block, mine in zip(inside.split(step), own[:, None].split(step), strict=True):
        similarity = block @ sums.T
        to_own = (similarity.gather(1, mine) - 1) / (sizes[mine] - 1).clamp(min=1)
        to_next = (similarity / sizes).scatter(1, mine, -1).amax(dim=1, keepdim=True)
        total += float((to_own - to_next).sum())
    return total / len(features)


def nearest_neighbours(features: Tensor) -> Neighbours:
    """features: (N, D), unit length."""
    count = len(features)
    rows, cosines = [], []
    for block in torch.arange(count, device=features.device).split(max(1, _BLOCK // count)):
        similarity = features[block] @ features.T
        similarity[torch.arange(len(block)), block] = 2  # ahead even of an identical crop
        nearest = similarity.topk(min(_CANDIDATES, count))
        rows.append(nearest.indices)
        cosines.append(nearest.values.clamp(max=1))
    return Neighbours(torch.cat(rows).cpu().numpy(), torch.cat(cosines).double().cpu().numpy())


def jaccard_distances(neighbours: Neighbours, *, k1: int, k2: int) -> Floats:
    """The (N, K) distance from each crop to each of its neighbours."""
    rows = neighbours.rows
    count = len(rows)
    mutual, close = _mutual(rows[:, :k1]), _mutual(rows[:, : k1 // 2 + 1])
    # A neighbour brings its own close neighbours when over two thirds of them are in already.
    overlap = (mutual @ close.T).multiply(mutual).multiply(1 / close.sum(axis=1)[None, :])
    expanded = (mutual + (overlap > 2 / 3 + 1e-9).astype(np.float64) @ close) > 0
    weights = _matrix(rows, np.exp(2 * neighbours.cosines)).multiply(expanded)
    weights = weights.multiply(1 / weights.sum(axis=1)[:, None])
    weights = sparse.csr_array(_matrix(rows[:, :k2]) @ weights / rows[:, :k2].shape[1])

    shared = np.stack(
        [weights.minimum(weights[column]).sum(axis=1) for column in rows.T], axis=1
    ).reshape(count, -1)
    distances: Floats = (1 - shared / (2 - shared)).clip(min=0)
    return distances


def dbscan(neighbours: Neighbours, distances: Floats, *, eps: float, min_points: int) -> Ids:
    """Each crop's cluster, numbered from 0, or OUTLIER."""
    near = distances <= eps + 1e-6
    core = near.sum(axis=1) >= min_points
    reaches_core = near & core[neighbours.rows]
    links = _matrix(neighbours.rows, (reaches_core & core[:, None]).astype(np.float64))
    _, component = connected_components(links > 0, directed=False)
    # A crop joins its nearest core crop, which for a core crop is itself.
    nearest = np.where(reaches_core, distances, np.inf).argmin(axis=1)
    joined = component[neighbours.rows[np.arange(len(core)), nearest]]
    clusters = np.full(len(core), OUTLIER)
    clustered = reaches_core.any(axis=1)
    clusters[clustered] = np.unique(joined[clustered], return_inverse=True)[1]
    return clusters


def _matrix(rows: Ids, values: Floats | None = None) -> sparse.csr_array:
    count, width = rows.shape
    data = np.ones(rows.size) if values is None else values.ravel()
    return sparse.csr_array(
        (data, (np.arange(count).repeat(width), rows.ravel())), shape=(count, count)
    )


def _mutual(rows: Ids) -> sparse.csr_array:
    near = _matrix(rows)
    return sparse.csr_array(near.multiply(near.T))
