"""How long to train, at what size and at what rate."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spred_reid.trainer.job import Effort

_USUAL_CROPS = 9000
_MIN_ITERATIONS = 60


@dataclass(frozen=True)
class Round:
    iterations: range
    scale: float
    """The share of the backbone's full height and width at which crops are seen."""
    labelling_scale: float
    """The same for labelling, which is best done at the size last trained on."""
    labels_only: bool


@dataclass(frozen=True)
class Schedule:
    usual_iterations: int
    batch_size: int
    scales: tuple[float, ...]
    """One per round. Early rounds learn as much from small pictures, in half the time."""
    warm_up_rounds: int

    def iterations_for(self, crops: int) -> int:
        """Fewer crops need fewer steps, but more passes over each."""
        return max(_MIN_ITERATIONS, round(self.usual_iterations * (crops / _USUAL_CROPS) ** 0.7))

    def rounds(self, iterations: int, *, warm_up: bool) -> list[Round]:
        edges = np.linspace(0, iterations, len(self.scales) + 1).astype(int).tolist()
        return [
            Round(
                iterations=range(start, stop),
                scale=self.scales[number],
                labelling_scale=self.scales[max(number - 1, 0)],
                labels_only=warm_up and number < self.warm_up_rounds,
            )
            for number, (start, stop) in enumerate(pairwise(edges))
            if start < stop
        ]


SCHEDULES: dict[Effort, Schedule] = {
    "quick": Schedule(400, 32, (5 / 7, 6 / 7, 6 / 7, 1), warm_up_rounds=1),
    "full": Schedule(780, 128, (1,) * 12, warm_up_rounds=2),
}


def rate_factor(iteration: int, iterations: int) -> float:
    """Rises over the first 6% of the run, holds, and falls over the last 60%."""
    return min((iteration + 1) / (0.06 * iterations), 1, (1 - iteration / iterations) / 0.6)
