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
from spred_reid.trainer.methods.base import Labelling, Lesson, Method
from spred_reid.trainer.methods.memory_bank import Memory
from spred_reid.trainer.methods.schedule import Round
from spred_reid.trainer.models.projection import Projection
from spred_reid.trainer.pseudo_labels import assignment, clustering
from spred_reid.trainer.pseudo_labels.jaccard import in_blocks

_STRUCTURE_WEIGHT = 0.3
_LOOKALIKES = 5
_FIRST_PASSES = 3
_PRIMER_ROUNDS, _PRIMER_DIMENSIONS = 2, 1024
_CAUTION, _DIMENSIONS = 3, 512


class OpenSet(Method):
    _features: Tensor
    _memory: Memory
    _batch: tuple[Tensor, Tensor]

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        self._lens: Tensor | None = None

    @torch.no_grad()
    def label(self, round_: Round, previous: Ids) -> Labelling:
        evidence, scale = self.lesson.evidence, round_.labelling_scale
        if self.lesson.cold and round_.number < _PRIMER_ROUNDS:
            self._features, judged = self._embed_with_primer(scale)
        else:
            self._features = judged = self._finish(self.lesson.pool(self.lesson.network, scale))
        # With no earlier round to show what varies within a person, the clusters must show it.
        passes = 1 if round_.number else _FIRST_PASSES
        # With no labels to join cameras, clusters must reach across them twice as hard.
        effort = 2 if self.lesson.cold else 1
        classes = assignment.from_clusters(
            judged,
            evidence,
            previous,
            passes=effort * passes,
            handicap=effort * clustering.HANDICAP,
        )
        unlabelled = np.where(evidence.taught == UNKNOWN, classes, UNKNOWN)
        return Labelling(classes, self._features, unlabelled)

    def batches(
        self, round_: Round, classes: Ids, shape: tuple[int, int], rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        pictures, cameras = self.lesson.pictures, self.lesson.evidence.camera_ids
        if round_.relabels:
            # Learn in about the space that will be searched, where the errors that matter remain.
            self._lens = Projection.of(
                self._features, classes, caution=_CAUTION, dimensions=_DIMENSIONS
            ).matrix
        else:
            rows = np.flatnonzero(classes != UNKNOWN)
            pooled = self.lesson.pool(self.lesson.network, round_.labelling_scale, rows)
            self._features = pooled.new_zeros(len(classes), pooled.shape[1])
            self._features[rows] = self._finish(pooled)
        self._memory = Memory(self._focus(self._features), classes, cameras)
        people = self._memory.prototypes.detach()
        closest = min(_LOOKALIKES + 1, len(people))
        lookalikes = in_blocks(
            lambda block: (people[block] @ people.T).topk(closest).indices, people, len(people)
        )
        count, size = shape
        endless = sampler.batches(classes, cameras, lookalikes[:, 1:].cpu().numpy(), size, rng)
        rows = np.stack(list(islice(endless, count)))
        plan = torch.as_tensor(np.stack([rows, pictures.draw(rows, rng)], 1), device=people.device)
        return ((tracks, augment(pictures[frames])) for tracks, frames in plan)

    def loss(self, rows: Tensor, pixels: Tensor, scale: float) -> Tensor:
        lesson = self.lesson
        features = lesson.network.finish(lesson.pool_batch(lesson.network, pixels, scale))
        self._batch = self._focus(features), rows
        loss = self._memory.loss(*self._batch)
        if past := lesson.past:
            with torch.no_grad():
                old = past.network.finish(lesson.pool_batch(past.network, pixels, scale))
            loss += _STRUCTURE_WEIGHT * losses.structure_loss(features, old, past.anchors)
        return loss

    def step(self, rate: float) -> None:
        self._memory.step(*self._batch)

    def _focus(self, features: Tensor) -> Tensor:
        return features if self._lens is None else normalize(features @ self._lens)

    @torch.no_grad()
    def _finish(self, pooled: Tensor) -> Tensor:
        self.lesson.network.set_statistics(pooled)
        return self.lesson.network.finish(pooled)

    def _embed_with_primer(self, scale: float) -> tuple[Tensor, Tensor]:
        network = self.lesson.network
        pooled, primer = self.lesson.embed(
            lambda pixels: network.encoder.with_primer(network.images(pixels, scale)), scale
        ).tensor_split([network.encoder.width], dim=1)
        deviation, mean = torch.std_mean(primer, dim=0)
        primer.sub_(mean).div_(deviation + 1e-6)
        strongest = torch.svd_lowrank(primer, min(_PRIMER_DIMENSIONS, *primer.shape))[2]
        return self._finish(pooled), normalize(primer @ strongest)
