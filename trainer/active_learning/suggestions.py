"""Pairs of tracks from different cameras that a person should confirm as one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.active_learning import relations
from spred_reid.trainer.classes import by_camera, class_means, members
from spred_reid.trainer.job import UNKNOWN
from spred_reid.trainer.models.projection import Projection

_DIMENSIONS = 128
_STEPS, _LINKED = 30, 0.05
# The relations cost the square of these counts, so a big night gives them a part of itself.
_MAX_GROUPS, _MAX_LABELLED = 2000, 1000
_TRACKS_PER_GROUP = 3


@dataclass(frozen=True)
class Groups:
    """Clusters split by camera, and the problem of relating them."""

    problem: relations.Problem
    means: Tensor
    exemplars: Ids
    """The most typical track of each group."""
    camera_ids: Tensor

    @classmethod
    def of(cls, features: Tensor, clusters: Ids, labels: Ids, camera_ids: Ids) -> Self | None:
        """None without two groups, or two labelled people of whom one is seen by two cameras."""
        crossing = [rows for rows in members(labels) if len(set(camera_ids[rows])) > 1]
        groups = members(by_camera(clusters, camera_ids))[:_MAX_GROUPS]
        if len(groups) < 2 or labels.max() < 1 or not crossing:
            return None
        others = np.setdiff1d(np.flatnonzero(labels != UNKNOWN), np.concatenate(crossing))
        labelled: Ids = np.concatenate([*crossing, others])[:_MAX_LABELLED]
        nobody = np.full(len(features), UNKNOWN)
        vectors = Projection.of(features, nobody, shrinkage=1, dimensions=_DIMENSIONS)(features)

        group_of = np.arange(len(groups)).repeat([len(rows) for rows in groups])
        rows: Ids = np.concatenate(groups)
        grouped = vectors[torch.as_tensor(rows)]
        means = class_means(grouped, group_of)
        typical = (grouped * means[torch.as_tensor(group_of)]).sum(dim=1).cpu().numpy()
        kept = [part[np.argsort(-typical[part])][:_TRACKS_PER_GROUP] for part in members(group_of)]
        exemplars = rows[[part[0] for part in kept]]
        chosen: Ids = np.concatenate(kept)

        def tensor(ids: Ids) -> Tensor:
            return torch.as_tensor(ids, device=features.device)

        problem = relations.Problem(
            unlabelled=vectors[rows[chosen]],
            clusters=tensor(group_of[chosen]),
            labelled=vectors[labelled],
            person_ids=tensor(labels[labelled]),
            camera_ids=tensor(camera_ids[labelled]),
        )
        return cls(problem, means, exemplars, tensor(camera_ids[exemplars]))

    def links(self, steps: int = _STEPS) -> tuple[Ids, list[float]]:
        """(P, 2) tracks that stand for related groups, and each link's strength."""
        related, _ = self.problem.solve(
            relations.by_likeness(self.means, self.camera_ids), steps=steps
        )
        pairs, strengths = relations.links(related, self.camera_ids, _LINKED)
        return self.exemplars[pairs.cpu().numpy()], strengths.tolist()
