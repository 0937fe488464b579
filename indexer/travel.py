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
from numpy.typing import NDArray
from safetensors.numpy import load, save

from spred_reid.indexer.arrays import Floats, Ids, Mask, Vectors, unit

ON_TIME = 1.0
"""The log odds above which a gap is a usual one."""

_WINDOWS = np.array([6.0, 18.0, 54.0, 162.0])[:, None]  # seconds either side of a gap
_DIRECT = 0.85  # the share of people taken to walk straight there; the rest may come at any time
_MOST_ODDS = 400
_NEVER = 1e15  # seconds, beyond any gap
_LONGEST_WALK = 600  # seconds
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

    def __add__(self, other: Self) -> Self:
        return type(self)(
            np.append(self.camera_ids, other.camera_ids),
            np.append(self.starts, other.starts),
            np.append(self.ends, other.ends),
        )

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

    def explains(self, gaps: Floats) -> bool:
        edges, log_odds = self.steps
        return bool(log_odds[edges.searchsorted(gaps) - 1].sum() > 0)

    @cached_property
    def steps(self) -> tuple[Floats, Floats]:
        """Return the gaps at which the log odds change, in order, and the odds from each on."""
        edges = np.append(self.gaps - _WINDOWS, self.gaps + _WINDOWS)
        order = edges.argsort()
        odds = np.append(0, np.append(self.weights, -self.weights)[order].cumsum())
        log_odds = np.log(_DIRECT * odds.clip(0, _MOST_ODDS) + 1 - _DIRECT)
        return np.append(-_NEVER, edges[order]), log_odds


@dataclass(frozen=True)
class TravelTimes:
    links: Mapping[tuple[int, int], Link]
    """By camera ids, the lower first. Cameras whose times say nothing have none."""

    @classmethod
    def fit(cls, vectors: Vectors, tracks: TrackTimes, known: Self | None = None) -> Self:
        """Learn from each track's (N, D) embedding.

        Where the tracks are too few to prove a link, a known one stays if they keep to it.
        """
        cameras, links = dict(_by_camera(vectors, tracks)), {}
        for pair in combinations_with_replacement(cameras, 2):
            gaps, chance = _gaps(cameras[pair[0]], cameras[pair[1]], same_camera=pair[0] == pair[1])
            old = known.links.get(pair) if known else None
            if link := _fit_link(gaps, chance) or (old if old and old.explains(gaps) else None):
                links[pair] = link
        return cls(links)

    def among(self, camera_ids: Collection[int]) -> Self:
        return type(self)({pair: way for pair, way in self.links.items() if pair[0] in camera_ids})

    def joins(self, camera_ids: Collection[int]) -> bool:
        """Say whether anything is known of the way between two of these cameras."""
        return any(a != b and a in camera_ids and b in camera_ids for a, b in self.links)

    @cached_property
    def usual_gaps(self) -> dict[int, dict[int, float]]:
        """From each camera to each that it is linked with, the median gap by their own clocks."""
        found: dict[int, dict[int, float]] = {}
        for (one, other), link in self.links.items():
            if one != other:
                usual = float(np.median(link.gaps))
                found.setdefault(one, {})[other] = usual
                found.setdefault(other, {})[one] = -usual
        return found

    @cached_property
    def clock_offsets(self) -> dict[int, float]:
        """By how many seconds each camera's clock is ahead, if by more than a walk explains."""
        return clocks_ahead(self.usual_gaps, least=_LONGEST_WALK)

    @cached_property
    def walks(self) -> dict[tuple[int, int], Floats]:
        """Give the gaps of each link between two cameras, allowing for a clock that is off."""
        found, offsets = {}, self.clock_offsets
        for (one, other), link in self.links.items():
            corrected = link.gaps - offsets.get(other, 0) + offsets.get(one, 0)
            if one != other:  # The clock may have been right for part of the time.
                found[one, other] = np.where(abs(corrected) < abs(link.gaps), corrected, link.gaps)
        return found

    def log_odds(self, tracks: TrackTimes, first: Ids, second: Ids) -> Floats:
        """Say for pairs of rows how much their gap speaks for one person, or 0 if it is unknown."""
        one, other = tracks.camera_ids[first], tracks.camera_ids[second]
        gaps = tracks.middles[second] - tracks.middles[first]
        gaps = np.where(one == other, abs(gaps), np.where(one < other, gaps, -gaps))
        asked = _place(np.minimum(one, other), np.maximum(one, other), np.fmin(gaps, 2 * _NEVER))
        edges, log_odds = self._steps
        return log_odds[edges.searchsorted(asked)]

    @cached_property
    def _steps(self) -> tuple[NDArray[np.complex128], Floats]:
        """Lay all the links end to end, so that one look-up serves any number of cameras."""
        edges, log_odds = [np.empty(0, complex)], [np.zeros(1)]
        for cameras in sorted(self.links):
            gaps, odds = self.links[cameras].steps
            edges.append(_place(*cameras, np.append(gaps, _NEVER)))
            log_odds.append(np.append(odds, 0))
        return np.concatenate(edges), np.concatenate(log_odds)

    def to_bytes(self) -> bytes:
        # safetensors takes any array to be in C order, which `np.array` of rows makes sure of.
        links = self.links.items()
        return save({f"{a} {b}": np.array([link.gaps, *link.weights]) for (a, b), link in links})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        named = ((name.split(), rows) for name, rows in load(data).items())
        return cls({(int(a), int(b)): Link(rows[0], rows[1:]) for (a, b), rows in named})


def clocks_ahead(gaps: Mapping[int, Mapping[int, float]], *, least: float) -> dict[int, float]:
    """Find the cameras whose gaps to most of their neighbours are all out by about as much.

    A camera that shares only one link with another cannot be told from it, so both are named.
    """
    found: dict[int, float] = {}
    # The best connected come first, so that a fault is laid to them and not to their neighbours.
    for camera_id in sorted(gaps, key=lambda camera_id: -len(gaps[camera_id])):
        neighbours = gaps[camera_id].items()
        own = np.array([-gap for i, gap in neighbours if i not in found or len(gaps[i]) == 1])
        usual = float(np.median(own)) if len(own) else 0
        if abs(usual) > least and 2 * np.sum(abs(own - usual) < least / 2) > len(own):
            found[camera_id] = float(round(usual))
    return found


type _Seen = tuple[Vectors, Floats]


def _place(one: Ids | int, other: Ids | int, gaps: Floats) -> NDArray[np.complex128]:
    """Complex numbers sort by their real part, here the two cameras, and then by the gap."""
    return np.asarray(one * 2**26 + other + 1j * gaps)


def _by_camera(vectors: Vectors, tracks: TrackTimes) -> Iterator[tuple[int, _Seen]]:
    """Give each camera's newest dated tracks, less what that camera adds to every embedding."""
    dated = np.flatnonzero(~np.isnan(tracks.middles))
    dated = dated[tracks.middles[dated].argsort()]
    for camera_id in np.unique(tracks.camera_ids[dated]).tolist():
        rows = dated[tracks.camera_ids[dated] == camera_id][-_TRACKS_PER_CAMERA:]
        yield camera_id, (unit(vectors[rows] - vectors[rows].mean(axis=0)), tracks.middles[rows])


def _gaps(one: _Seen, other: _Seen, *, same_camera: bool) -> tuple[Floats, Floats]:
    """Return the gaps between two cameras' likely matches, and between their tracks at random."""
    rng, (first, second) = np.random.default_rng(0), _matches(one[0], other[0], same_camera)
    gaps = other[1][second] - one[1][first]
    chance = rng.choice(other[1], _BACKGROUND_PAIRS) - rng.choice(one[1], _BACKGROUND_PAIRS)
    return (abs(gaps), abs(chance)) if same_camera else (gaps, chance)


def _fit_link(gaps: Floats, chance: Floats) -> Link | None:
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
