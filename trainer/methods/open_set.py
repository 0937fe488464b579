"""The default method: any cluster of strangers may become a person of its own."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.data import sampler
from spred_reid.trainer.data.augment import augment
from spred_reid.trainer.job import UNKNOWN
from spred_reid.trainer.methods import losses
from spred_reid.trainer.methods.base import Method, PseudoLabels, TrainingContext
from spred_reid.trainer.methods.memory_bank import MemoryBank
from spred_reid.trainer.methods.schedule import Round
from spred_reid.trainer.models.projection import Projection
from spred_reid.trainer.pseudo_labels import assignment, clustering
from spred_reid.trainer.pseudo_labels.jaccard import in_blocks

_STRUCTURE_WEIGHT = 0.3
_LOOKALIKES = 5
_FIRST_PASSES = 3
_EARLY_FEATURE_ROUNDS, _EARLY_DIMENSIONS = 2, 1024
_SHRINKAGE, _DIMENSIONS = 3, 512


class OpenSet(Method):
    _features: Tensor
    _memory: MemoryBank
    _batch: tuple[Tensor, Tensor]

    def __init__(self, context: TrainingContext) -> None:
        super().__init__(context)
        self._projection: Tensor | None = None

    @torch.no_grad()
    def make_pseudo_labels(self, round_: Round, previous: Ids) -> PseudoLabels:
        constraints, scale = self.context.constraints, round_.labelling_scale
        if self.context.cold and round_.number < _EARLY_FEATURE_ROUNDS:
            self._features, judged = self._embed_with_early_features(scale)
        else:
            self._features = judged = self._finish(self.context.pool(self.context.network, scale))
        # With no earlier round to show what varies within a person, the clusters must show it.
        passes = 1 if round_.number else _FIRST_PASSES
        # With no labels to join cameras, clusters must reach across them twice as hard.
        effort = 2 if self.context.cold else 1
        classes = assignment.from_clusters(
            judged,
            constraints,
            previous,
            passes=effort * passes,
            same_camera_penalty=effort * clustering.SAME_CAMERA_PENALTY,
        )
        unlabelled = np.where(constraints.labels == UNKNOWN, classes, UNKNOWN)
        return PseudoLabels(classes, self._features, unlabelled)

    def batches(
        self, round_: Round, classes: Ids, shape: tuple[int, int], rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        dataset, cameras = self.context.dataset, self.context.constraints.camera_ids
        if round_.refreshes_pseudo_labels:
            # Learn in about the space that will be searched, where the errors that matter remain.
            self._projection = Projection.of(
                self._features, classes, shrinkage=_SHRINKAGE, dimensions=_DIMENSIONS
            ).matrix
        else:
            rows: Ids = np.flatnonzero(classes != UNKNOWN)
            pooled = self.context.pool(self.context.network, round_.labelling_scale, rows)
            self._features = pooled.new_zeros(len(classes), pooled.shape[1])
            self._features[rows] = self._finish(pooled)
        self._memory = MemoryBank(self._project(self._features), classes, cameras)
        people = self._memory.prototypes.detach()
        closest = min(_LOOKALIKES + 1, len(people))
        lookalikes = in_blocks(
            lambda block: (people[block] @ people.T).topk(closest).indices, people, len(people)
        )
        count, size = shape
        endless = sampler.batches(classes, cameras, lookalikes[:, 1:].cpu().numpy(), size, rng)
        rows = np.stack(list(islice(endless, count)))
        plan = torch.as_tensor(np.stack([rows, dataset.draw(rows, rng)], 1), device=people.device)
        return ((tracks, augment(dataset[frames])) for tracks, frames in plan)

    def loss(self, rows: Tensor, pixels: Tensor, scale: float) -> Tensor:
        context = self.context
        features = context.network.finish(context.pool_batch(context.network, pixels, scale))
        self._batch = self._project(features), rows
        loss = self._memory.loss(*self._batch)
        if teacher := context.teacher:
            with torch.no_grad():
                old = teacher.network.finish(context.pool_batch(teacher.network, pixels, scale))
            loss += _STRUCTURE_WEIGHT * losses.structure_loss(features, old, teacher.anchors)
        return loss

    def step(self, rate: float) -> None:
        self._memory.step(*self._batch)

    def _project(self, features: Tensor) -> Tensor:
        return features if self._projection is None else normalize(features @ self._projection)

    @torch.no_grad()
    def _finish(self, pooled: Tensor) -> Tensor:
        self.context.network.set_statistics(pooled)
        return self.context.network.finish(pooled)

    def _embed_with_early_features(self, scale: float) -> tuple[Tensor, Tensor]:
        network = self.context.network
        pooled, early_features = self.context.embed(
            lambda pixels: network.encoder.with_early_features(network.images(pixels, scale)), scale
        ).tensor_split([network.encoder.width], dim=1)
        deviation, mean = torch.std_mean(early_features, dim=0)
        early_features.sub_(mean).div_(deviation + 1e-6)
        strongest = torch.svd_lowrank(
            early_features, min(_EARLY_DIMENSIONS, *early_features.shape)
        )[2]
        return self._finish(pooled), normalize(early_features @ strongest)
