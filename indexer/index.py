"""What every index of a release's vectors does."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from spred_reid.indexer.arrays import Floats, Halves, Ids, Mask, Vectors


@dataclass(frozen=True)
class Rows:
    """N crops, as an index holds them."""

    crop_ids: Ids
    vectors: Halves
    camera_ids: Ids
    times: Floats
    """Epoch seconds, or NaN."""
    track_keys: Ids
    """The id of a crop's track, or minus its own if it has none."""

    @classmethod
    def blank(cls, count: int, dimensions: int) -> Self:
        """Make room for crops. It takes no memory until it is written."""
        crop_ids, camera_ids, track_keys = (np.empty(count, np.int64) for _ in range(3))
        vectors = np.empty((count, dimensions), np.float16)
        return cls(crop_ids, vectors, camera_ids, np.empty(count), track_keys)

    def __len__(self) -> int:
        return len(self.crop_ids)

    def __getitem__(self, rows: Ids | Mask | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def __setitem__(self, rows: slice, other: Self) -> None:
        for name, column in vars(self).items():
            column[rows] = vars(other)[name]

    def __or__(self, other: Self) -> Self:
        """Add the other's crops, except those that are here already."""
        new = other[~np.isin(other.crop_ids, self.crop_ids, assume_unique=True)]
        columns = zip(vars(self).values(), vars(new).values(), strict=True)
        return type(self)(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Filter:
    """Which crops qualify. Times are inclusive epoch seconds; an undated crop fails either."""

    camera_ids: Collection[int] | None = None
    since: float | None = None
    until: float | None = None

    def admits(self, rows: Rows) -> Mask:
        admitted = np.ones(len(rows), np.bool_)
        if self.camera_ids is not None:
            wanted = np.array(list(self.camera_ids), np.int64)
            # With few cameras, "sort" compares with each in turn, which is quicker than a table.
            admitted &= np.isin(rows.camera_ids, wanted, kind="sort" if len(wanted) <= 8 else None)
        if self.since is not None:
            admitted &= rows.times >= self.since
        if self.until is not None:
            admitted &= rows.times <= self.until
        return admitted


EVERYTHING = Filter()


@dataclass(frozen=True)
class Hits:
    """Crops, most similar first, with their cosines, out of the `searched` that qualified."""

    rows: Rows
    scores: Vectors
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

    def search(self, query: Vectors, k: int, only: Filter = EVERYTHING, up_to: int = 0) -> Hits:
        """Find the k qualifying crops nearest to a (D,) query, or all of them if there are fewer.

        More are added `up_to` that number. Those are near, but not surely the next nearest.
        """

    def frames(self, track_keys: Ids, most: int) -> Rows:
        """Return the crops of these tracks, or `most` of a longer one, spread along it."""


def spread_over(starts: Ids, stops: Ids, most: int) -> Ids:
    """Take up to `most` evenly spaced places from each range."""
    lengths = stops - starts
    counts = lengths.clip(max=most)
    turns = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    places: Ids = starts.repeat(counts) + turns * lengths.repeat(counts) // counts.repeat(counts)
    return places
