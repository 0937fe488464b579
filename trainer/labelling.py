"""Decide who each crop shows for the next round: clustering, steered and overruled by labels."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn.functional import normalize

from spred_reid.indexer.arrays import Ids, Mask
from spred_reid.trainer import clustering
from spred_reid.trainer.clustering import OUTLIER
from spred_reid.trainer.job import UNKNOWN
from spred_reid.trainer.projection import Projection

_MOSTLY_LABELLED = 0.75
_OUTLIER_GAP = 0.1


@dataclass(frozen=True)
class Crops:
    """What is known of N crops. A held-out crop has a label, which must not be learned."""

    camera_ids: Ids
    person_ids: Ids
    held_out: Mask

    @property
    def taught(self) -> Ids:
        """The labels that may train."""
        return np.where(self.held_out, UNKNOWN, self.person_ids)


def from_labels(crops: Crops) -> Ids:
    """Each crop's class by labels alone, numbered from 0, or UNKNOWN."""
    return _renumber(crops.taught)


def from_clusters(features: Tensor, crops: Crops, previous: Ids) -> Ids:
    """Each crop's class, numbered from 0, or UNKNOWN when it sits the round out.

    features: (N, D), unit length. `previous` classes show what varies within one person.
    """
    features = _centre_cameras(features, crops.camera_ids)
    projection = Projection(features.shape[1]).to(features.device)
    projection.fit(features, previous)
    features = projection(features)
    return assign(features, clustering.cluster(features), from_labels(crops), crops.held_out)


def assign(features: Tensor, clusters: Ids, taught: Ids, held_out: Mask) -> Ids:
    """Turn clusters into classes. `taught` numbers the labelled people from 0."""
    labelled = taught != UNKNOWN
    people = taught.max() + 1
    classes = np.where(clusters == OUTLIER, UNKNOWN, people + clusters)
    barred = _sharing(clusters, held_out) & ~labelled
    labelled_means = class_means(features, taught)
    for cluster in np.setdiff1d(clusters[labelled], [OUTLIER]):
        members = clusters == cluster
        inside = np.unique(taught[members & labelled])
        nearest = (features[members & ~barred] @ labelled_means[inside].T).argmax(dim=1)
        classes[members & ~barred] = inside[nearest.cpu().numpy()]
    classes = _renumber(np.where(labelled, taught, classes))

    # Among mostly strangers, a leftover is more likely someone new than someone known.
    if people >= max(2, _MOSTLY_LABELLED * len(np.setdiff1d(classes[~barred], [UNKNOWN]))):
        # Barred classes take part, so that they draw the rest of their people out of training.
        classes = _join_clusters(features, classes, people, barred)
        classes = np.where(held_out, classes, _adopt_outliers(features, classes))
    return _renumber(np.where(_sharing(classes, barred), UNKNOWN, classes))


def class_means(features: Tensor, classes: Ids) -> Tensor:
    """The (C, D) unit mean of each class, leaving out UNKNOWN."""
    known = torch.as_tensor(classes != UNKNOWN, device=features.device)
    index = torch.as_tensor(classes, device=features.device)[known]
    sums = features.new_zeros(classes.max() + 1, features.shape[1])
    return normalize(sums.index_add_(0, index, features[known]))


def _centre_cameras(features: Tensor, camera_ids: Ids) -> Tensor:
    """Remove what each camera adds to its crops, shrunk where few crops show what that is."""
    centred = features.clone()
    for camera_id in np.unique(camera_ids):
        rows = np.flatnonzero(camera_ids == camera_id)
        centred[rows] -= features[rows].sum(dim=0) / (len(rows) + 10)
    return normalize(centred)


def _sharing(groups: Ids, marked: Mask) -> Mask:
    """The marked crops, and all that share a group with one. A negative group is no group."""
    return marked | (np.isin(groups, groups[marked]) & (groups >= 0))


def _join_clusters(features: Tensor, classes: Ids, people: int, barred: Mask) -> Ids:
    """Join an unlabelled class to its nearest, when they are closer than labelled people are."""
    means = class_means(features, classes)
    # The nearest of all is the class itself.
    usual = _top2(means[:people], means[:people])[0][:, 1].median()
    similarity, nearest = (top[:, 1] for top in _top2(means, means))
    joining = np.flatnonzero((similarity > usual).cpu().numpy())
    # Labelled and barred classes join nothing, so no chain of links holds two of them.
    joining = np.setdiff1d(joining[joining >= people], classes[barred])
    links = (np.ones(len(joining)), (joining, nearest.cpu().numpy()[joining]))
    _, joined = connected_components(
        coo_array(links, shape=(len(means), len(means))), directed=False
    )
    return np.where(classes == UNKNOWN, UNKNOWN, joined[classes])


def _adopt_outliers(features: Tensor, classes: Ids) -> Ids:
    """Give an outlier to its nearest class when the second nearest is well behind."""
    similarity, nearest = _top2(features, class_means(features, classes))
    clear = (similarity[:, 0] - similarity[:, 1] > _OUTLIER_GAP).cpu().numpy()
    return np.where((classes == UNKNOWN) & clear, nearest[:, 0].cpu().numpy(), classes)


def _top2(features: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
    blocks = [(block @ means.T).topk(2) for block in features.split(4096)]
    return torch.cat([top.values for top in blocks]), torch.cat([top.indices for top in blocks])


def _renumber(classes: Ids) -> Ids:
    known = np.setdiff1d(classes, [UNKNOWN])
    return np.where(classes == UNKNOWN, UNKNOWN, np.searchsorted(known, classes))
