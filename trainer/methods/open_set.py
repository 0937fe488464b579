"""The default method: any cluster of strangers may become a person of its own."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.classes import class_means
from spred_reid.trainer.data import sampler
from spred_reid.trainer.data.augment import augment
from spred_reid.trainer.job import UNKNOWN
from spred_reid.trainer.methods import losses
from spred_reid.trainer.methods.base import Method, PseudoLabels, TrainingContext
from spred_reid.trainer.methods.memory_bank import MemoryBank
from spred_reid.trainer.methods.schedule import Round
from spred_reid.trainer.models.projection import Projection
from spred_reid.trainer.pseudo_labels import assignment, clustering, switches
from spred_reid.trainer.pseudo_labels.jaccard import in_blocks

REPLAY_SHARE = 0.25
"""How many crops of other sites follow each batch, as a share of its size."""
_STRUCTURE_WEIGHT, _REPLAY_WEIGHT = 0.3, 20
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
        found = nn.Module()
        found.register_buffer("cut", torch.from_numpy(context.dataset.cut))  # the same memory
        self.state.append(found)

    @torch.no_grad()
    def make_pseudo_labels(self, round_: Round, previous: Ids) -> PseudoLabels:
        constraints, scale = self.context.constraints, round_.labelling_scale
        network = self.context.network
        if self.context.cold and round_.number < _EARLY_FEATURE_ROUNDS:
            features, judged, owners = self._embed_with_early_features(round_)
        else:
            pooled, owners = self.context.embed_frames(partial(network.pool, scale=scale), round_)
            features = judged = self._finish(pooled)
        cut = self.context.dataset.cut
        if len(owners) > len(constraints):
            cut[:] = switches.find(judged, owners, previous, constraints)
        kept = np.where(cut[owners] & (np.diff(owners, prepend=-1) == 0), UNKNOWN, owners)
        self._features, judged = class_means(features, kept), class_means(judged, kept)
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
        if (replay := self.context.replay) is None:
            return ((tracks, augment(dataset[frames])) for tracks, frames in plan)
        drawn = rng.integers(len(replay), size=(count, round(REPLAY_SHARE * size)))
        return (
            (tracks, augment(torch.cat([dataset[frames], replay[earlier]])))
            for (tracks, frames), earlier in zip(plan, plan.new_tensor(drawn), strict=True)
        )

    def loss(self, rows: Tensor, pixels: Tensor, scale: float) -> Tensor:
        context, network = self.context, self.context.network
        pooled = context.pool_batch(network, pixels, scale)
        features = network.finish(pooled[: len(rows)])
        self._batch = self._project(features), rows
        loss = self._memory.loss(*self._batch)
        if (teacher := context.teacher) is None:
            return loss
        old = teacher.network
        with torch.no_grad():
            remembered = pixels[len(rows) :] if context.replay else pixels
            targets = old.finish(context.pool_batch(old, remembered, scale))
        if not context.replay:
            structure = losses.structure_loss(features, targets, teacher.anchors)
            return loss + _STRUCTURE_WEIGHT * structure
        replayed = old.projection(old.finish(pooled[len(rows) :]))
        return loss + _REPLAY_WEIGHT * losses.replay_loss(replayed, old.projection(targets))

    def step(self, rate: float) -> None:
        self._memory.step(*self._batch)

    def _project(self, features: Tensor) -> Tensor:
        return features if self._projection is None else normalize(features @ self._projection)

    @torch.no_grad()
    def _finish(self, pooled: Tensor) -> Tensor:
        self.context.network.set_statistics(pooled)
        return self.context.network.finish(pooled)

    def _embed_with_early_features(self, round_: Round) -> tuple[Tensor, Tensor, Ids]:
        network, scale = self.context.network, round_.labelling_scale
        both, owners = self.context.embed_frames(
            lambda pixels: network.encoder.with_early_features(network.images(pixels, scale)),
            round_,
        )
        pooled, early_features = both.tensor_split([network.encoder.width], dim=1)
        deviation, mean = torch.std_mean(early_features, dim=0)
        early_features.sub_(mean).div_(deviation + 1e-6)
        strongest = torch.svd_lowrank(
            early_features, min(_EARLY_DIMENSIONS, *early_features.shape)
        )[2]
        return self._finish(pooled), normalize(early_features @ strongest), owners
