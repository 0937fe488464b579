"""How long people take from one camera to another, learned without labels.

Tracks that are each other's nearest across two cameras are mostly one person. Where their gaps in
time pile up, against the gaps between any two tracks of those cameras, people walk from one camera
to the other. A gap is taken as the clocks give it, so an offset of any size only moves the pile,
and a clock that jumps makes a second one.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from spred_reid.indexer.arrays import Floats, Ids, Mask, Vectors, unit

ON_TIME = 1.0
"""The log odds above which a gap is a usual one."""

_WINDOWS = np.array([6.0, 18.0, 54.0, 162.0])[:, None]  # seconds either side of a gap
_DIRECT = 0.85  # the share of people taken to walk straight there; the rest may come at any time
_MOST_ODDS = 400
_TRACKS_PER_CAMERA = 2000
_BACKGROUND_PAIRS = 20_000
_PROOF = 20  # log odds, which chance reaches for far fewer than one pair of cameras in 5,000


@dataclass(frozen=True)
class TrackTimes:
    """Where and when N tracks were seen, in epoch seconds. An undated track has NaN."""

    camera_ids: Ids
    starts: Floats
    ends: Floats

    @classmethod
    def of_crops(cls, track_of: Ids, camera_ids: Ids, captured: Floats) -> Self:
        """Build it from each crop's track and time, and each track's camera."""
        starts, ends = np.full((2, len(camera_ids)), np.nan)
        np.fmin.at(starts, track_of, captured)
        np.fmax.at(ends, track_of, captured)
        return cls(camera_ids, starts, ends)

    def __getitem__(self, rows: Ids | Mask) -> Self:
        return type(self)(self.camera_ids[rows], self.starts[rows], self.ends[rows])

    @cached_property
    def middles(self) -> Floats:
        return (self.starts + self.ends) / 2

    def concurrent(self, first: Ids, second: Ids) -> Mask:
        """Say for pairs of rows whether one camera saw both at once, as two people."""
        overlap = np.minimum(self.ends[first], self.ends[second]) - np.maximum(
            self.starts[first], self.starts[second]
        )
        return (
            (overlap > 0) & (self.camera_ids[first] == self.camera_ids[second]) & (first != second)
        )


@dataclass(frozen=True)
class Link:
    """The usual gaps from one camera to another."""

    gaps: Floats
    """(G,) seconds."""
    weights: Floats
    """(windows, G): what each adds to the odds of the gaps within each window around it."""

    def log_odds(self, gaps: Floats) -> Floats:
        edges, steps = self._steps
        return steps[edges.searchsorted(gaps)]

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        edges = np.append(self.gaps - _WINDOWS, self.gaps + _WINDOWS)
        order = edges.argsort()
        odds = np.append(0, np.append(self.weights, -self.weights)[order].cumsum())
        return edges[order], np.log(_DIRECT * odds.clip(0, _MOST_ODDS) + 1 - _DIRECT)


@dataclass(frozen=True)
class TravelTimes:
    links: Mapping[tuple[int, int], Link]
    """By camera ids, the lower first. Cameras whose times say nothing have none."""

    @classmethod
    def fit(cls, vectors: Vectors, tracks: TrackTimes) -> Self:
        """Learn from each track's (N, D) embedding."""
        cameras, links = dict(_by_camera(vectors, tracks)), {}
        for one, other in combinations_with_replacement(cameras, 2):
            if link := _fit_link(cameras[one], cameras[other], same_camera=one == other):
                links[one, other] = link
        return cls(links)

    def joins(self, camera_ids: Collection[int]) -> bool:
        """Say whether anything is known of the way between two of these cameras."""
        return any(a != b and a in camera_ids and b in camera_ids for a, b in self.links)

    def log_odds(self, tracks: TrackTimes, first: Ids, second: Ids) -> Floats:
        """Say for pairs of rows how much their gap speaks for one person, or 0 if it is unknown."""
        first, second = np.broadcast_arrays(first, second)
        one, other = tracks.camera_ids[first].ravel(), tracks.camera_ids[second].ravel()
        gaps = (tracks.middles[second] - tracks.middles[first]).ravel()
        gaps = np.where(one == other, abs(gaps), np.where(one < other, gaps, -gaps))
        keys = np.minimum(one, other) << 32 | np.maximum(one, other)
        dated = np.flatnonzero(~np.isnan(gaps))
        order = dated[keys[dated].argsort()]
        found, keys = np.zeros(len(gaps)), keys[order]
        for (low, high), link in self.links.items():
            start, stop = keys.searchsorted([low << 32 | high, (low << 32 | high) + 1])
            found[order[start:stop]] = link.log_odds(gaps[order[start:stop]])
        return found.reshape(first.shape)

    def to_bytes(self) -> bytes:
        # safetensors takes any array to be in C order, which `np.array` of rows makes sure of.
        links = self.links.items()
        return save({f"{a} {b}": np.array([link.gaps, *link.weights]) for (a, b), link in links})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        named = ((name.split(), rows) for name, rows in load(data).items())
        return cls({(int(a), int(b)): Link(rows[0], rows[1:]) for (a, b), rows in named})


type _Seen = tuple[Vectors, Floats]


def _by_camera(vectors: Vectors, tracks: TrackTimes) -> Iterator[tuple[int, _Seen]]:
    """Give each camera's newest dated tracks, less what that camera adds to every embedding."""
    dated = np.flatnonzero(~np.isnan(tracks.middles))
    dated = dated[tracks.middles[dated].argsort()]
    for camera_id in np.unique(tracks.camera_ids[dated]).tolist():
        rows = dated[tracks.camera_ids[dated] == camera_id][-_TRACKS_PER_CAMERA:]
        yield camera_id, (unit(vectors[rows] - vectors[rows].mean(axis=0)), tracks.middles[rows])


def _fit_link(one: _Seen, other: _Seen, *, same_camera: bool) -> Link | None:
    rng, (first, second) = np.random.default_rng(0), _matches(one[0], other[0], same_camera)
    gaps = other[1][second] - one[1][first]
    chance = rng.choice(other[1], _BACKGROUND_PAIRS) - rng.choice(one[1], _BACKGROUND_PAIRS)
    if same_camera:
        gaps, chance = abs(gaps), abs(chance)
    # A narrow window may hold few pairs by luck, so it is taken to be as crowded as the widest.
    crowding = (_count_near(chance, gaps) + 1) / _WINDOWS
    weights = _BACKGROUND_PAIRS / (np.maximum(crowding, crowding[-1]) * _WINDOWS)
    weights /= max(len(gaps), 1) * len(_WINDOWS)
    # Each match is judged by the others alone, or any gap at all would vouch for itself.
    odds = ((_count_near(gaps, gaps) - 1) * weights).sum(axis=0).clip(max=_MOST_ODDS)
    right_shares = np.array([0.9, 0.5, 0.2])[:, None]
    if np.log1p(right_shares * (odds - 1)).sum(axis=1).max() < _PROOF:
        return None
    return Link(gaps[odds > 1], weights[:, odds > 1])


def _matches(one: Vectors, other: Vectors, same_camera: bool) -> tuple[Ids, Ids]:
    """Return the rows of the more alike half of the mutual nearest neighbours."""
    cosines, first = one @ other.T, np.arange(len(one))
    if same_camera:
        np.fill_diagonal(cosines, -2)
    second = cosines.argmax(axis=1)
    mutual = (cosines.argmax(axis=0)[second] == first) & ((first < second) | (not same_camera))
    first, second = first[mutual], second[mutual]
    best = cosines[first, second].argsort()[len(first) // 2 :]
    return first[best], second[best]


def _count_near(gaps: Floats, centres: Floats) -> Ids:
    """Count the gaps within each window of each centre, as (windows, centres)."""
    gaps = np.sort(gaps)
    return gaps.searchsorted(centres + _WINDOWS) - gaps.searchsorted(centres - _WINDOWS)
