"""Learn from labelled people how high a stranger's cosine can go, at a site that has no times.

A 1% false-match rate over 15,000 crops concerns one pair in 1.5 million, far beyond the pairs
that a few held-out people make. So the top of the strangers' scores is fitted by a straight line
against normal quantiles, on Fisher's z scale where cosines are unbounded, and that line is
extended.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from statistics import NormalDist

import numpy as np

from spred_reid.indexer.arrays import Floats
from spred_reid.indexer.metrics import LabelledEmbeddings

MIN_PEOPLE = 30  # with fewer, the bound is so high that nearly nobody would match
_TAIL = np.geomspace(0.1, 0.002, 12)  # the shares of pairs that lie above each fitted point
_RESAMPLES = 200
_CONFIDENCE = 0.9
_NORMAL = NormalDist()


@dataclass(frozen=True)
class Threshold:
    """A score, and the 90% interval of the false-match rate per query that it really gives."""

    score: float
    rate_interval: tuple[float, float]


@dataclass(frozen=True)
class LabelCalibration:
    """The tail of strangers' scores, as (intercept, slope) for each resampling of the people."""

    people: int
    lines: Sequence[Sequence[float]]

    @cached_property
    def threshold(self) -> Callable[[float, int], Threshold]:
        """From the false-match rate and the number of crops searched."""
        return lru_cache(self._threshold)

    def _threshold(self, false_match_rate: float, searched: int) -> Threshold:
        """The score that the best of `searched` strangers reaches in at most that share of queries.

        The tail is made of rare look-alikes, whom a small sample easily lacks. So the threshold is
        not the likeliest one but an upper bound, which comes down as more people are held out.
        """
        searched = max(searched, 1)
        intercepts, slopes = self._lines
        allowed = -np.expm1(np.log1p(-false_match_rate) / searched)
        z = np.quantile(intercepts - slopes * _NORMAL.inv_cdf(allowed), _CONFIDENCE)
        deviations = np.quantile((intercepts - z) / slopes, [0.05, 0.95])
        lower, upper = (1 - (1 - _NORMAL.cdf(deviation)) ** searched for deviation in deviations)
        return Threshold(float(np.tanh(z)), (lower, upper))

    @cached_property
    def _lines(self) -> Floats:
        return np.array(self.lines).T


def calibrate(site: LabelledEmbeddings) -> LabelCalibration | None:
    """Fit on one site's pairs of different people, or return None if the people are too few."""
    people, numbers = np.unique(site.person_ids, return_inverse=True)
    if len(people) < MIN_PEOPLE:
        return None
    pairs = np.argwhere(numbers[:, None] < numbers)
    scores = (site.vectors @ site.vectors.T)[*pairs.T]
    order = np.argsort(-scores)
    descending = np.arctanh(scores[order].clip(-0.9999, 0.9999))
    first, second = numbers[pairs[order]].T
    quantiles = [-_NORMAL.inv_cdf(share) for share in _TAIL]

    def fit(times_drawn: Floats) -> list[float]:
        above = np.cumsum(times_drawn[first] * times_drawn[second])
        points = descending[np.searchsorted(above, _TAIL * above[-1])]
        slope, intercept = np.polyfit(quantiles, points, 1)
        return [float(intercept), max(float(slope), 1e-6)]

    draws = np.random.default_rng(0).dirichlet(np.ones(len(people)), _RESAMPLES)
    return LabelCalibration(len(people), [fit(draw) for draw in draws])
