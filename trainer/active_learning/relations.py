"""R2D-style relations between clusters, after Wu, Ge and Zheng (TPAMI 2023).

A matrix learns to tell clusters apart under soft targets, the relations. Each step looks ahead,
and moves the relations so that this learning also serves the labelled people. The three-step loop
is the paper's; every formula and value is our own.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.func import grad, jvp
from torch.nn.functional import normalize

_TEMPERATURE, _RATE = 0.1, 0.1


@dataclass(frozen=True)
class Problem:
    """Unit vectors: (n, d) unlabelled, in K clusters of one camera each, and (l, d) labelled."""

    unlabelled: Tensor
    clusters: Tensor
    labelled: Tensor
    person_ids: Tensor
    camera_ids: Tensor
    """Of the labelled vectors."""

    def solve(self, relations: Tensor, *, steps: int, reward: float = 0.1) -> tuple[Tensor, Tensor]:
        """Improve (K, K) relations, whose rows sum to 1. Returns them and the (d, d) matrix."""
        matrix = torch.eye(self.unlabelled.shape[1]).to(self.unlabelled)
        allowed = relations > 0
        for _ in range(steps):
            slope = self.relation_gradient(relations, matrix) * allowed
            slope = (slope - slope.sum(1, keepdim=True) / allowed.sum(1, keepdim=True)) * allowed
            slope = slope / (slope.abs().amax(dim=1, keepdim=True) + 1e-12)
            relations = normalize(relations * (-reward * slope).exp(), p=1)
            matrix = self.look_ahead(relations, matrix)
        return relations, matrix

    def look_ahead(self, relations: Tensor, matrix: Tensor) -> Tensor:
        """The matrix after one step down the cluster loss."""
        slope: Tensor = grad(lambda w: (relations * self._costs(w, len(relations))).sum())(matrix)
        return matrix - _RATE * slope

    def relation_gradient(self, relations: Tensor, matrix: Tensor) -> Tensor:
        """Of the labelled loss after looking ahead. The cluster loss is linear in the relations."""
        direction = grad(self.labelled_loss)(self.look_ahead(relations, matrix))
        change: Tensor = jvp(lambda w: self._costs(w, len(relations)), (matrix,), (direction,))[1]
        return -_RATE * change

    def labelled_loss(self, matrix: Tensor) -> Tensor:
        """How poorly each labelled crop picks its person's other cameras from among strangers."""
        vectors = normalize(self.labelled @ matrix.T)
        same_person = self.person_ids[:, None] == self.person_ids
        positive = same_person & (self.camera_ids[:, None] != self.camera_ids)
        logits = (vectors @ vectors.T / _TEMPERATURE).masked_fill(same_person & ~positive, -1e9)
        counts = positive.sum(dim=1)
        each = (logits.log_softmax(dim=1) * positive).sum(dim=1) / counts.clamp(min=1)
        return -each.sum() / counts.count_nonzero()

    def _costs(self, matrix: Tensor, count: int) -> Tensor:
        """[a, k] is the loss from cluster a's crops, were cluster k their target."""

        def sums(rows: Tensor) -> Tensor:
            return rows.new_zeros(count, rows.shape[1]).index_add(0, self.clusters, rows)

        vectors = normalize(self.unlabelled @ matrix.T) / _TEMPERATURE
        centres = normalize(sums(self.unlabelled) @ matrix.T)
        normalisers = (vectors @ centres.T).logsumexp(dim=1, keepdim=True)
        return (sums(normalisers) - sums(vectors) @ centres.T) / len(vectors)


def by_likeness(means: Tensor, camera_ids: Tensor) -> Tensor:
    """Relations to start from: of (K, d) unit means to themselves and to other cameras' means.

    From an even start, among hundreds of clusters, the reward alone links next to none.
    """
    barred = (camera_ids[:, None] == camera_ids).fill_diagonal_(False)
    return (means @ means.T / _TEMPERATURE).masked_fill(barred, -torch.inf).softmax(dim=1)


def links(relations: Tensor, camera_ids: Tensor, least: float) -> tuple[Tensor, Tensor]:
    """(P, 2) clusters of different cameras that lean to each other, and the weaker leaning."""
    mutual = relations.minimum(relations.T).triu(1) * (camera_ids[:, None] != camera_ids)
    return (mutual >= least).nonzero(), mutual[mutual >= least]
