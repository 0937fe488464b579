"""Arrays that give each row a class, numbered from 0, or UNKNOWN."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from spred_reid.indexer.arrays import Ids, Mask
from spred_reid.trainer.job import UNKNOWN


def members(classes: Ids) -> list[Ids]:
    """The rows of each class that has any, in class order."""
    rows = np.flatnonzero(classes != UNKNOWN)
    rows = rows[np.argsort(classes[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(classes[rows])) + 1) if len(rows) else []


def renumber(classes: Ids) -> Ids:
    """The same grouping in the same order, with no number unused."""
    known = np.setdiff1d(classes, [UNKNOWN])
    return np.where(classes == UNKNOWN, UNKNOWN, np.searchsorted(known, classes))


def by_camera(classes: Ids, camera_ids: Ids) -> Ids:
    """Each class split into one for every camera that saw it."""
    combined = classes * (camera_ids.max() + 1) + camera_ids
    return renumber(np.where(classes == UNKNOWN, UNKNOWN, combined))


def sharing(classes: Ids, marked: Mask) -> Mask:
    """The marked rows, and all that share a class with one."""
    return marked | np.isin(classes, np.setdiff1d(classes[marked], [UNKNOWN]))


def class_sums(features: Tensor, classes: Ids) -> Tensor:
    """The (C, D) sum of each class."""
    index = torch.as_tensor(classes - UNKNOWN, device=features.device)
    sums = features.new_zeros(int(classes.max()) - UNKNOWN + 1, features.shape[1])
    return sums.index_add_(0, index, features)[1:]


def class_means(features: Tensor, classes: Ids) -> Tensor:
    """The (C, D) unit mean of each class."""
    return normalize(class_sums(features, classes))


def census(classes: Ids) -> str:
    known = np.count_nonzero(classes != UNKNOWN)
    return f"{classes.max() + 1} people in {known} of {len(classes)} tracks"
