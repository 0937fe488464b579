"""The training loop of every recipe: rounds that may label the tracks afresh, and then learn."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer

from spred_reid.common.errors import DeclinedError, TrainingError
from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.classes import census
from spred_reid.trainer.engine.plan import Plan
from spred_reid.trainer.engine.savepoint import Savepoint
from spred_reid.trainer.job import UNKNOWN
from spred_reid.trainer.methods.base import Method, PseudoLabels
from spred_reid.trainer.methods.schedule import Round

_MIN_PEOPLE = 2
_CHECK_EVERY = 20  # iterations between looks at the loss, each of which makes a GPU wait


@dataclass
class Trainer:
    method: Method
    plan: Plan
    learning_rate: float | None
    seed: int
    pace: float | None
    """Seconds to a unit of work, where a deadline makes that matter."""
    note: Callable[[str], None]
    on_last_pseudo_labels: Callable[[PseudoLabels], None]

    def __post_init__(self) -> None:
        self._network, self._meter = self.method.context.network, self.method.context.meter
        if self.plan.backbone.pretrained and self.plan.schedule.frozen is not None:
            self._network.encoder.freeze(self.plan.schedule.frozen)
        self._optimiser = self._make_optimiser()

    def run(self, savepoint_path: Path) -> Ids:
        """Train the network in place, and return each track's class in the last round."""
        rounds, labels = self.plan.schedule.rounds, self.method.context.constraints.labels
        savepoint = Savepoint(savepoint_path, [self._network, self._optimiser, *self.method.state])
        done, latest = savepoint.restore() or (0, labels)
        if done:
            self.note(f"Resuming after round {done} of {len(rounds)}.")
        for number, round_ in enumerate(rounds[done:], start=done + 1):
            rng = np.random.default_rng([self.seed, number])  # the same, resumed or not
            torch.manual_seed(rng.integers(2**32))
            started, work = time.monotonic(), self._meter.done
            share = self._budget(rounds[number - 1 :])
            earlier = latest
            if round_.refreshes_pseudo_labels:
                latest = self._refresh_pseudo_labels(round_, earlier, later=rounds[number:])
                self.note(f"Round {number} of {len(rounds)}: {census(latest)}.")
            classes = {"labels": labels, "earlier": earlier, "latest": latest}[round_.learns_from]
            iterations = round_.iterations(int(np.count_nonzero(classes != UNKNOWN)))
            if share < 1:
                self.note(f"To meet the deadline, round {number} is cut to {share:.0%}.")
            self._train(round_, classes, max(1, round(share * iterations)), rng)
            self.pace = (time.monotonic() - started) / (self._meter.done - work)
            if number < len(rounds):
                savepoint.keep(number, latest)
        return classes

    def _make_optimiser(self) -> Optimizer:
        weights = [weight for weight in self._network.parameters() if weight.requires_grad]
        if sgd_rate := self.plan.schedule.sgd_rate:
            rate = self.learning_rate or sgd_rate
            return torch.optim.SGD(weights, rate, momentum=0.9, weight_decay=1e-4)
        groups = [
            {"params": [weight for weight in weights if weight.ndim == 2], "weight_decay": 0.05},
            {"params": [weight for weight in weights if weight.ndim != 2], "weight_decay": 0},
        ]
        rate = self.learning_rate or self.plan.backbone.learning_rate
        return torch.optim.AdamW(groups, rate, fused=True)

    def _budget(self, rest: Sequence[Round]) -> float:
        """The share of the remaining iterations that there is time for."""
        share = self.plan.share_that_fits(rest, self.pace) if self.pace else 1
        work = self.plan.labelling_work(rest) + share * self.plan.training_work(rest)
        self._meter.total = self._meter.done + work
        return share

    def _refresh_pseudo_labels(self, round_: Round, previous: Ids, later: Sequence[Round]) -> Ids:
        pseudo_labels = self.method.make_pseudo_labels(round_, previous)
        if pseudo_labels.classes.max() + 1 < _MIN_PEOPLE:
            raise DeclinedError(
                f"Labels and clustering found {census(pseudo_labels.classes)}, and training needs "
                f"{_MIN_PEOPLE} people. Upload crops of more people, or label some."
            )
        if not any(round_.refreshes_pseudo_labels for round_ in later):
            self.on_last_pseudo_labels(pseudo_labels)
        return pseudo_labels.classes

    def _train(self, round_: Round, classes: Ids, count: int, rng: np.random.Generator) -> None:
        batches = self.method.batches(round_, classes, (count, self.plan.schedule.batch_size), rng)
        splitter = self.method.context.splitter
        self._network.train()
        for number, (rows, pixels) in enumerate(batches, start=1):
            loss = splitter.retry(partial(self._backward, rows, pixels, round_.scale), len(rows))
            if (count - number) % _CHECK_EVERY == 0 and not loss.isfinite():
                raise TrainingError(
                    "The loss became NaN or infinite, so nothing was published. "
                    "Try a lower SPRED_LEARNING_RATE."
                )
            # A NumPy number would be saved with the optimiser, and then refused as a pickle.
            rate = float(round_.rate((number - 0.5) / count))
            for group in self._optimiser.param_groups:
                group["lr"] = self._optimiser.defaults["lr"] * rate
            self._optimiser.step()
            self.method.step(rate)
            self._meter.advance(self.plan.iteration_work(round_))
        self._optimiser.zero_grad()
        if splitter.parts > 1:
            self.note(f"The GPU is short of memory, so each batch ran in {splitter.parts} parts.")

    def _backward(self, rows: Tensor, pixels: Tensor, scale: float) -> Tensor:
        """Start from clean gradients, so that an attempt that ran out of memory leaves no trace."""
        self._optimiser.zero_grad()
        loss = self.method.loss(rows, pixels, scale)
        loss.backward()
        return loss.detach()
