"""Decide who each track shows for the next round: clustering, steered and overruled by labels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from spred_reid.indexer.arrays import Floats, Ids, Mask
from spred_reid.indexer.travel import TrackTimes, TravelTimes
from spred_reid.trainer.classes import class_means, class_sums, members, renumber, sharing
from spred_reid.trainer.job import UNKNOWN
from spred_reid.trainer.models.projection import Projection
from spred_reid.trainer.pseudo_labels import clustering
from spred_reid.trainer.pseudo_labels.clustering import OUTLIER
from spred_reid.trainer.pseudo_labels.constraints import Constraints
from spred_reid.trainer.pseudo_labels.jaccard import Bonus

_MOSTLY_LABELLED = 0.75
_OUTLIER_GAP = 0.1
_SHRINKAGE = 1
_FEW_TRACKS = 3
_TIME_WEIGHT = 0.4  # standard deviations of the cosine, for each unit of log odds


def from_clusters(
    features: Tensor,
    constraints: Constraints,
    previous: Ids,
    *,
    passes: int = 1,
    same_camera_penalty: float = clustering.SAME_CAMERA_PENALTY,
) -> Ids:
    """Each track's class, or UNKNOWN when it sits the round out.

    features: (N, D), unit length. `previous` classes show what varies within one person, and each
    further pass takes that from the pass before.
    """
    centred, classes = centre_cameras(features, constraints.camera_ids), previous
    for _ in range(passes):
        vectors = Projection.of(centred, classes, shrinkage=_SHRINKAGE)(centred)
        bonus = time_bonus(vectors, constraints.times)
        clusters = clustering.cluster(vectors, constraints.camera_ids, same_camera_penalty, bonus)
        clusters = constraints.part_concurrent(vectors, clusters)
        clusters = constraints.without_absentees(vectors, clusters)
        clusters = constraints.link(_count_lone_tracks(clusters, constraints.lengths))
        classes = assign(vectors, clusters, constraints.labels, constraints.held_out)
        classes = renumber(constraints.honour(vectors, classes))
    return classes


def time_bonus(vectors: Tensor, times: TrackTimes) -> Bonus | None:
    """Learn the travel times, and favour the pairs of tracks that keep to them, if any do."""
    travel = TravelTimes.fit(vectors.cpu().numpy(), times)
    if not travel.links:
        return None
    some = vectors[:: 1 + len(vectors) // 1000]
    weight = _TIME_WEIGHT * float((some @ some.T).fill_diagonal_(0).std())

    def bonus(first: Ids, second: Ids) -> Floats:
        return weight * travel.log_odds(times, first, second) - times.concurrent(first, second)

    return bonus


def assign(features: Tensor, clusters: Ids, labels: Ids, held_out: Mask) -> Ids:
    """Turn clusters into classes. `labels` numbers the labelled people from 0."""
    labelled = labels != UNKNOWN
    people = int(labels.max()) + 1
    classes = np.where(clusters == OUTLIER, UNKNOWN, people + clusters)
    barred = sharing(clusters, held_out) & ~labelled
    labelled_means = class_means(features, labels)
    for rows in members(clusters):
        inside: Ids = np.unique(labels[rows[labelled[rows]]])
        free = rows[~barred[rows]]
        if len(inside) == 1:
            classes[free] = inside[0]
        elif len(inside):
            nearest = (features[free] @ labelled_means[inside].T).argmax(dim=1)
            classes[free] = inside[nearest.cpu().numpy()]
    classes = renumber(np.where(labelled, labels, classes))

    # Among mostly strangers, a leftover is more likely someone new than someone known.
    if people >= max(2, _MOSTLY_LABELLED * len(np.setdiff1d(classes[~barred], [UNKNOWN]))):
        # Barred classes take part, so that they draw the rest of their people out of training.
        classes = _join_clusters(features, classes, people, barred)
        classes = np.where(held_out, classes, _adopt_outliers(features, classes))
    return renumber(np.where(sharing(classes, barred), UNKNOWN, classes))


def centre_cameras(features: Tensor, camera_ids: Ids) -> Tensor:
    """Remove what each camera adds to its crops, shrunk where few crops show what that is."""
    cameras = renumber(camera_ids)
    sizes = torch.as_tensor(np.bincount(cameras), device=features.device)
    centred = (class_sums(features, cameras) / -(sizes[:, None] + 10))[cameras].add_(features)
    return normalize(centred, out=centred)


def _count_lone_tracks(clusters: Ids, lengths: Ids) -> Ids:
    """Where people leave few tracks, one that matches no other is a person; else a hard view."""
    sizes = np.bincount(clusters[clusters != OUTLIER])
    if len(sizes) and np.median(sizes) > _FEW_TRACKS:
        return clusters
    lone = (clusters == OUTLIER) & (lengths > 1)
    return np.where(lone, len(sizes) + np.arange(len(clusters)), clusters)


def _join_clusters(features: Tensor, classes: Ids, people: int, barred: Mask) -> Ids:
    """Join an unlabelled class to its nearest, when they are closer than labelled people are."""
    means = class_means(features, classes)
    # The nearest of all is the class itself.
    usual = _top2(means[:people], means[:people])[0][:, 1].median()
    similarity, nearest = (top[:, 1] for top in _top2(means, means))
    joining = np.flatnonzero((similarity > usual).cpu().numpy())
    # Labelled and barred classes join nothing, so no chain of links holds two of them.
    joining = np.setdiff1d(joining[joining >= people], classes[barred])
    joined = clustering.components(len(means), joining, nearest.cpu().numpy()[joining])
    return np.where(classes == UNKNOWN, UNKNOWN, joined[classes])


def _adopt_outliers(features: Tensor, classes: Ids) -> Ids:
    """Give an outlier to its nearest class when the second nearest is well behind."""
    similarity, nearest = _top2(features, class_means(features, classes))
    clear = (similarity[:, 0] - similarity[:, 1] > _OUTLIER_GAP).cpu().numpy()
    return np.where((classes == UNKNOWN) & clear, nearest[:, 0].cpu().numpy(), classes)


def _top2(features: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
    blocks = [(block @ means.T).topk(2) for block in features.split(4096)]
    return torch.cat([top.values for top in blocks]), torch.cat([top.indices for top in blocks])
