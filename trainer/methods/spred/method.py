"""SPRED's method: every unlabelled crop is taken to show one of the labelled people."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from spred_reid.common.errors import DeclinedError
from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.classes import class_means, sharing
from spred_reid.trainer.job import UNKNOWN
from spred_reid.trainer.methods import losses
from spred_reid.trainer.methods.base import Method, PseudoLabels, TrainingContext
from spred_reid.trainer.methods.schedule import Round
from spred_reid.trainer.methods.spred import drift, purification, transforms
from spred_reid.trainer.methods.spred.schedule import LEARNING_RATE
from spred_reid.trainer.pseudo_labels.jaccard import in_blocks


class Spred(Method):
    _classes: Tensor

    def __init__(
        self,
        context: TrainingContext,
        views_at: Callable[[Sequence[int]], list[transforms.View]],
        structure_weight: float,
    ) -> None:
        super().__init__(context)
        labels, network = context.constraints.labels, context.network
        sizes = np.bincount(labels[labels != UNKNOWN])
        if (usable := np.count_nonzero(sizes > 1)) < 2:
            raise DeclinedError(
                f"SPRED learns labelled people only, and needs two with two labelled tracks each; "
                f"there are {usable}. Label more, or use the recipe `open`."
            )
        self._structure_weight = structure_weight
        self._viewer = transforms.Viewer(context.dataset, views_at(context.dataset.size))
        device = context.dataset.device
        self._prototypes = nn.Linear(network.encoder.width, len(sizes), bias=False, device=device)
        nn.init.normal_(self._prototypes.weight, std=0.001)
        if context.teacher:
            self._prototypes.weight.data = class_means(self._old_features, labels)
        self._optimiser = torch.optim.SGD(
            self._prototypes.parameters(), momentum=0.9, weight_decay=1e-4
        )
        self.state = [self._prototypes, self._optimiser]
        self._old_clusters = self._cluster_as_before()

    @torch.no_grad()
    def make_pseudo_labels(self, round_: Round, previous: Ids) -> PseudoLabels:
        constraints, network = self.context.constraints, self.context.network
        pooled = self.context.pool(network, round_.labelling_scale)
        normalised = network.neck(pooled)
        candidates = in_blocks(
            lambda block: purification.nearest_prototype(self._prototypes(normalised[block])),
            normalised,
            self._prototypes.out_features,
        )
        clusters = purification.cluster(pooled, constraints.camera_ids)
        classes = purification.purify(
            constraints.labels, candidates.cpu().numpy(), clusters, self._old_clusters
        )
        features = normalize(normalised)
        classes = constraints.honour(features, classes)
        barred = sharing(constraints.without_absentees(features, clusters), constraints.held_out)
        barred |= classes >= self._prototypes.out_features
        classes = np.where(barred, constraints.labels, classes)
        return PseudoLabels(
            classes, features, np.where(barred | (classes != UNKNOWN), UNKNOWN, clusters)
        )

    def batches(
        self, round_: Round, classes: Ids, shape: tuple[int, int], rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        dataset, (count, size) = self.context.dataset, shape
        self._classes = torch.as_tensor(classes, device=dataset.device)
        endless = transforms.batches(classes, self.context.constraints.camera_ids, size, rng)
        rows = np.stack(list(islice(endless, count)))
        pixels = self._viewer.show(dataset.draw(rows, rng))
        return zip(torch.as_tensor(rows, device=dataset.device), pixels, strict=True)

    def loss(self, rows: Tensor, pixels: Tensor, scale: float) -> Tensor:
        self._optimiser.zero_grad()
        context, classes, size = self.context, self._classes[rows], len(rows)
        pooled = context.pool_batch(context.network, pixels, scale)
        logits = self._prototypes(context.network.neck(pooled))
        parts = [
            cross_entropy(view_logits, classes) + losses.triplet_loss(view, classes)
            for view, view_logits in zip(pooled.split(size), logits.split(size), strict=True)
        ]
        if teacher := context.teacher:
            with torch.no_grad():
                old = normalize(context.pool_batch(teacher.network, pixels[:size], scale))
            structure = losses.structure_loss(normalize(pooled[:size]), old, teacher.pooled_anchors)
            parts.append(self._structure_weight * structure)
        return torch.stack(parts).sum()

    def step(self, rate: float) -> None:
        self._optimiser.param_groups[0]["lr"] = LEARNING_RATE * rate
        self._optimiser.step()

    def old_share(self) -> float:
        return drift.old_share(self._old_features, self.context.pool(self.context.network))

    @cached_property
    def _old_features(self) -> Tensor:
        """By the network that the step started from, so first asked for before it trains."""
        teacher = self.context.teacher
        return self.context.pool(teacher.network if teacher else self.context.network)

    def _cluster_as_before(self) -> Ids:
        """As the old network sees the crops, repainted in the colours that it knows."""
        context, teacher = self.context, self.context.teacher
        if teacher and (paint := teacher.style_transfer):
            pooled = context.embed(lambda pixels: teacher.network.pool(paint(pixels)))
        else:
            pooled = self._old_features
        return purification.cluster(pooled, context.constraints.camera_ids)
