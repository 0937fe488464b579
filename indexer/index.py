"""What every index of a release's vectors does."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Protocol

from spred_reid.indexer.arrays import Floats, Halves, Ids, Vectors

Rows = tuple[Ids, Halves, Ids, Floats]
"""Crop ids, vectors, camera ids, and times in epoch seconds or NaN."""


@dataclass(frozen=True)
class Filter:
    """Which crops qualify. Times are inclusive epoch seconds; an undated crop fails either."""

    camera_ids: Collection[int] | None = None
    since: float | None = None
    until: float | None = None


EVERYTHING = Filter()


@dataclass(frozen=True)
class Hits:
    """Crops, most similar first, with their cosines, out of the `searched` that qualified."""

    crop_ids: Ids
    scores: Vectors
    vectors: Halves
    searched: int


class Index(Protocol):
    """Searches may overlap each other and a change. Changes must come one at a time."""

    @property
    def kind(self) -> str:
        """How and where it searches now, in words."""

    def __len__(self) -> int: ...

    def add(self, blocks: Iterable[Rows]) -> None:
        """Add crops that are not yet in the index. After a failure it is safe to repeat."""

    def remove(self, crop_ids: Collection[int]) -> None:
        """Hide crops from every later search; unknown ids are ignored."""

    def settle(self) -> None:
        """Wait until searches use the index as it will be served, with nothing still to build."""

    def search(self, query: Vectors, k: int, only: Filter = EVERYTHING) -> Hits:
        """The k qualifying crops nearest to a (D,) query, or all of them when there are fewer."""
