"""How long to train, at what size and at what rate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from spred_reid.trainer.job import Effort

USUAL_CROPS = 9000
_MIN_ITERATIONS = 60


@dataclass(frozen=True)
class Round:
    iterations: Callable[[int], int]
    """Given the number of tracks that have a class."""
    rate: Callable[[float], float]
    """The share of the full learning rate, given how far through the round an iteration is."""
    scale: float
    """The share of the backbone's full height and width at which crops are seen."""
    labelling_scale: float
    """The same for labelling, which is best done at the size last trained on."""
    refreshes_pseudo_labels: bool
    learns_from: Literal["labels", "latest", "earlier"]
    """Labels alone, or the labelling that stands after this round's or before it."""
    number: int
    """From 0."""

    def frames_to_embed(self, usual: int) -> int:
        """However big the night, one round compares two frames of each track, to find switches."""
        return max(usual, 2) if self.number == 1 else usual


@dataclass(frozen=True)
class Schedule:
    rounds: list[Round]
    batch_size: int
    frozen: float | None
    """The share of a pretrained encoder that does not learn; None to train even its stem."""
    sgd_rate: float | None = None
    """Set where plain SGD takes the place of AdamW at the backbone's own rate."""

    @property
    def scale(self) -> float:
        """The scale last trained on, which is the one that is served."""
        return self.rounds[-1].scale


@dataclass(frozen=True)
class Pattern:
    """A schedule for any number of crops."""

    usual_iterations: int
    batch_size: int
    frozen: float
    rounds: tuple[tuple[float, float], ...]
    """Each one's scale and share of the iterations. Early ones do as well on small pictures."""

    def schedule(self, crops: int, iterations: int | None, *, warm_up: bool) -> Schedule:
        """Fewer crops need fewer steps, but more passes over each."""
        total = iterations or max(
            _MIN_ITERATIONS, round(self.usual_iterations * (crops / USUAL_CROPS) ** 0.7)
        )
        edges = np.ceil(total * np.cumsum([0, *(share for _, share in self.rounds)]).round(6))
        rounds: list[Round] = []
        for number, (scale, _) in enumerate(self.rounds):
            start, stop = edges[number : number + 2]
            if start < stop:
                warming_up = warm_up and not number and stop < total
                rounds.append(
                    Round(
                        iterations=partial(_fixed, int(stop - start)),
                        rate=partial(_ramp, start / total, stop / total),
                        scale=scale if stop < total else self.rounds[-1][0],
                        labelling_scale=rounds[-1].scale if rounds else scale,
                        refreshes_pseudo_labels=not warming_up,
                        learns_from="labels" if warming_up else "latest",
                        number=len(rounds),
                    )
                )
        return Schedule(rounds, self.batch_size, self.frozen)


_QUICK = ((6 / 9, 0.15), (6 / 9, 0.25), (7 / 9, 0.3), (7 / 9, 0.3))
_FULL = ((7 / 9, 0.1),) * 4 + ((8 / 9, 0.1),) * 3 + ((1, 0.1),) * 3
PATTERNS: dict[tuple[Effort, bool], Pattern] = {
    ("quick", True): Pattern(700, 32, 0.25, _QUICK),
    ("quick", False): Pattern(
        700, 32, 0.25, ((5 / 9, 0.12), (5 / 9, 0.15), (5 / 9, 0.2), (6 / 9, 0.23), (7 / 9, 0.3))
    ),
    ("full", True): Pattern(1400, 128, 0, _FULL),
    ("full", False): Pattern(1400, 128, 0, _FULL),
}
"""By effort, and by whether the network will know people before its first labelling."""


def rate_factor(progress: float) -> float:
    """Rises over the first 6% of the run, holds, and falls over the last 60%."""
    return min(progress / 0.06, 1, (1 - progress) / 0.6)


def _ramp(start: float, stop: float, progress: float) -> float:
    return rate_factor(start + (stop - start) * progress)


def _fixed(iterations: int, _tracks: int) -> int:
    return iterations
