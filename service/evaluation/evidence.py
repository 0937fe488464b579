"""Estimates of how much better a candidate is than another release, and their pooling."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from spred_reid.indexer.arrays import Floats

type Source = Literal["labels", "times", "answers"]

_WORDS: dict[Source, str] = {
    "labels": "{} held-out people",
    "times": "the travel times of {} tracks",
    "answers": "{} comparisons that annotators answered",
}
_LEAST_ERROR = 0.01


class Evidence(BaseModel):
    """A change in points, which are about those of mAP, with its standard error."""

    source: Source
    size: int
    against: int
    """The id of the release that the candidate is compared with."""
    change: float
    error: float

    @classmethod
    def of_people(cls, changes: Floats, against: int) -> Self:
        """Build it from the change in each held-out person's mAP."""
        error = changes.std(ddof=min(1, len(changes) - 1)) / np.sqrt(len(changes))
        return cls(
            source="labels", size=len(changes), against=against, change=changes.mean(), error=error
        )


class Interval(BaseModel):
    """A change with one-sided bounds at a gate's confidence, and the loss that it may not pass."""

    of: str
    change: float
    lower: float
    upper: float
    limit: float

    @classmethod
    def pooling(
        cls, evidence: Sequence[Evidence], of: str, confidence: float, limit: float
    ) -> Self:
        """Weigh independent estimates by their precision."""
        weights = np.array([max(part.error, _LEAST_ERROR) for part in evidence]) ** -2.0
        change = np.average([part.change for part in evidence], weights=weights)
        reach = NormalDist().inv_cdf(confidence) / np.sqrt(weights.sum())
        return cls(of=of, change=change, lower=change - reach, upper=change + reach, limit=limit)


def in_words(evidence: Sequence[Evidence]) -> str:
    sizes: dict[Source, int] = {}
    for part in evidence:
        sizes[part.source] = sizes.get(part.source, 0) + part.size
    return " and ".join(_WORDS[source].format(size) for source, size in sizes.items())
