"""Find the tracks in which the tracker ran on from one person into another."""

import numpy as np
from torch import Tensor

from spred_reid.indexer.arrays import Ids, Mask
from spred_reid.trainer.classes import members
from spred_reid.trainer.models.projection import Projection
from spred_reid.trainer.pseudo_labels.assignment import centre_cameras
from spred_reid.trainer.pseudo_labels.constraints import Constraints

_LIKEST_STRANGERS = 0.05  # the share of strangers who are alike enough to pass for one person
_MOST = 0.25  # of the tracks; a network that doubts more cannot yet tell people apart


def find(features: Tensor, owners: Ids, previous: Ids, constraints: Constraints) -> Mask:
    """Mark each track that has a frame no more like its first than a stranger from its camera is.

    features: (F, D), one for each frame. `owners` gives each frame's track, in ascending order,
    and `previous` each track's class in the last round.
    """
    centred = centre_cameras(features, constraints.camera_ids[owners])
    frames = Projection.of(centred, previous[owners], shrinkage=1)(centred)
    firsts: Ids = owners.searchsorted(np.arange(len(constraints)))
    strangers: Ids = np.empty_like(firsts)
    for rows in members(constraints.camera_ids):
        strangers[rows] = np.random.default_rng(0).permutation(firsts[rows])
    others = (frames[firsts] * frames[strangers]).sum(dim=1).cpu().numpy()
    own = (frames * frames[firsts][owners]).sum(dim=1).cpu().numpy()
    least = np.minimum.reduceat(own, firsts)
    unlike: Mask = least < min(
        np.quantile(others, 1 - _LIKEST_STRANGERS), np.quantile(least, _MOST)
    )
    return unlike
