"""The training loop: rounds that each label the crops afresh and then learn from them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer import labelling, losses, sampler
from spred_reid.trainer.augment import augment
from spred_reid.trainer.hardware import fast_precision
from spred_reid.trainer.job import UNKNOWN, DeclinedError, Meter, Report, TrainingError
from spred_reid.trainer.memory import Memory
from spred_reid.trainer.network import Network
from spred_reid.trainer.pictures import Pictures
from spred_reid.trainer.schedule import Round, Schedule, rate_factor

_STRUCTURE_WEIGHT = 0.3
_MIN_PEOPLE = 2
_MIN_PEOPLE_FOR_WARM_UP = 8


@dataclass(frozen=True)
class Past:
    """What crosses from the last step: its network, frozen, and its (A, D) class means."""

    network: Network
    anchors: Tensor


@dataclass
class Trainer:
    network: Network
    pictures: Pictures
    crops: labelling.Crops
    past: Past | None
    schedule: Schedule
    iterations: int
    learning_rate: float
    rng: np.random.Generator
    report: Report
    note: Callable[[str], None]

    def __post_init__(self) -> None:
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        groups = [
            {"params": [weight for weight in weights if weight.ndim == 2], "weight_decay": 0.05},
            {"params": [weight for weight in weights if weight.ndim != 2], "weight_decay": 0},
        ]
        self._optimiser = torch.optim.AdamW(groups, fused=True)

    def run(self) -> Ids:
        """Train the network in place, and return each crop's class in the last round."""
        classes = labelling.from_labels(self.crops)
        labelled, every = np.flatnonzero(classes != UNKNOWN), np.arange(len(classes))
        rounds = self.schedule.rounds(
            self.iterations, warm_up=classes.max() + 1 >= _MIN_PEOPLE_FOR_WARM_UP
        )
        passes = [labelled if round_.labels_only else every for round_ in rounds]
        work = sum(
            len(rows) * round_.labelling_scale**2 + len(round_.iterations) * self._step_work(round_)
            for round_, rows in zip(rounds, passes, strict=True)
        )
        meter = Meter(self.report, "Learning", work)
        for number, (round_, rows) in enumerate(zip(rounds, passes, strict=True), start=1):
            features = self._features(rows, round_.labelling_scale, meter)
            if not round_.labels_only:
                classes = self._relabel(features, classes)
            self.note(f"Round {number} of {len(rounds)}: {_census(classes)}.")
            self._train(round_, Memory(features, classes, self.crops.camera_ids), classes, meter)
        return classes

    def _step_work(self, round_: Round) -> float:
        """One iteration's cost in forward passes; going backward takes about two."""
        return self.schedule.batch_size * round_.scale**2 * (4 if self.past else 3)

    @torch.no_grad()
    def _features(self, rows: Ids, scale: float, meter: Meter) -> Tensor:
        pooled = self.pictures.pool(self.network, meter, rows, scale)
        self.network.set_statistics(pooled)
        features = pooled.new_zeros(len(self.pictures), pooled.shape[1])
        features[rows] = self.network.finish(pooled)
        return features

    def _relabel(self, features: Tensor, previous: Ids) -> Ids:
        classes = labelling.from_clusters(features, self.crops, previous)
        if classes.max() + 1 < _MIN_PEOPLE:
            raise DeclinedError(
                f"Labels and clustering found {_census(classes)}, and training needs "
                f"{_MIN_PEOPLE} people. Upload crops of more people, or label some."
            )
        return classes

    def _train(self, round_: Round, memory: Memory, classes: Ids, meter: Meter) -> None:
        self.network.train()
        batches = sampler.batches(
            classes, self.crops.camera_ids, self.schedule.batch_size, self.rng
        )
        for iteration, rows in zip(round_.iterations, batches, strict=False):
            pixels = augment(self.pictures[rows])
            features = self._forward(self.network, pixels, round_.scale)
            loss = memory.loss(features, rows)
            if self.past:
                with torch.no_grad():
                    old = self._forward(self.past.network, pixels, round_.scale)
                loss += _STRUCTURE_WEIGHT * losses.structure_loss(features, old, self.past.anchors)
            if not loss.isfinite():
                raise TrainingError(
                    f"The loss became NaN or infinite at iteration {iteration + 1} of "
                    f"{self.iterations}, so nothing was published. Try a lower SPRED_LEARNING_RATE."
                )
            loss.backward()
            for group in self._optimiser.param_groups:
                group["lr"] = self.learning_rate * rate_factor(iteration, self.iterations)
            self._optimiser.step()
            self._optimiser.zero_grad()
            memory.step(features, rows)
            meter.advance(self._step_work(round_))

    def _forward(self, network: Network, pixels: Tensor, scale: float) -> Tensor:
        with fast_precision(self.pictures.device):
            pooled = network.pool(pixels, scale)
        return network.finish(pooled)


def _census(classes: Ids) -> str:
    known = np.count_nonzero(classes != UNKNOWN)
    return f"{classes.max() + 1} people in {known} of {len(classes)} crops"
