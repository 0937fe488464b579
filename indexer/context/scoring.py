"""Score sightings against a subject, by their own likeness, their neighbours' and their times.

The subject and its likeliest sightings each share themselves out among their mutual neighbours,
twice over. A hard view of the person then borrows the likeness of the easy views beside it, and
a sighting gains from arriving on time after any other of the person. Weights and scores are in
units of the site's spread.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from spred_reid.indexer.arrays import Floats, Ids, Mask, Vectors, unit
from spred_reid.indexer.context.profile import Profile
from spred_reid.indexer.context.sightings import Sightings
from spred_reid.indexer.index import Rows
from spred_reid.indexer.travel import TrackTimes

UNKNOWN_CAMERA = 0
NOWHERE = TrackTimes(np.array([UNKNOWN_CAMERA]), np.array([np.nan]), np.array([np.nan]))
"""Where and when one photo of unknown origin was taken."""
SAME_CAMERA = 1.3
"""How much more alike two strangers look for having passed the same camera."""
_POOL = 80
_TIME, _CONCURRENT = 0.46, 2.6
_SELF = 5.5  # A neighbour this alike counts for as much as the sighting itself.
_TEMPERATURES = (0.75, 1.2)
_DIRECT, _SHARED_TIME = 0.37, 0.39
_RULED_OUT = -20


@dataclass(frozen=True)
class Subject:
    """The person who is sought."""

    vectors: Vectors
    """(P, D) one for each picture."""
    seen: TrackTimes
    """Where and when each was taken, or UNKNOWN_CAMERA and NaN."""
    right: Rows | None = None
    wrong: Rows | None = None
    """Stored crops that are known to show the person, and known not to."""

    @cached_property
    def vector(self) -> Vectors:
        return unit(self.vectors.mean(axis=0))


class Relations(NamedTuple):
    """Square arrays over the subject, which comes first, and the sightings of its pool."""

    scores: Floats
    from_neighbours: Floats
    from_time: Floats
    """Those two parts of the scores."""
    shares: Floats
    """How each row shares itself out."""


class Scoring:
    """One site's S sightings, as they stand to a subject."""

    def __init__(self, subject: Subject, sightings: Sightings, profile: Profile) -> None:
        self.sightings, self.profile = sightings, profile
        self.right, self.wrong = map(sightings.holding, (subject.right, subject.wrong))
        space, seen = profile.space, subject.seen
        self.pictures = space.place(subject.vectors, seen.camera_ids)
        self._vector = unit(self.pictures.mean(axis=0))
        self.own_camera = (sightings.times.camera_ids == seen.camera_ids[:, None]).mean(axis=0)
        self.timing = self._timing(seen[~np.isnan(seen.middles)])
        likeness = sightings.vectors @ self._vector / profile.spread
        self._direct: Floats = likeness + _TIME * self.timing - SAME_CAMERA * self.own_camera
        priority = np.where(self.right | self.wrong, np.inf, self._direct)
        self.pool: Ids = np.argsort(-priority, kind="stable")[:_POOL]
        """The sightings that are scored with their neighbours. The rest rank beneath them."""

    @cached_property
    def scores(self) -> Floats:
        pooled, scores = self._direct[self.pool], self._direct.copy()
        pooled += self.profile.neighbour_weight * (self.relations.scores[0, 1:] - pooled)
        scores[self.pool] = -np.inf
        scores = beneath(scores, pooled.min())
        scores[self.pool] = pooled
        return scores

    @cached_property
    def gains(self) -> Floats:
        """(2, S) what each sighting's score owes to its neighbours, and to time."""
        gains, relations = np.outer([0, _TIME], self.timing), self.relations
        shared = np.array([relations.from_neighbours[0, 1:], relations.from_time[0, 1:]])
        gains[:, self.pool] += self.profile.neighbour_weight * (shared - gains[:, self.pool])
        return gains

    @cached_property
    def relations(self) -> Relations:
        vectors = np.vstack([self._vector, self.sightings.vectors[self.pool]])
        cosines, (timing, doubts) = vectors @ vectors.T, self._circumstances()
        likeness, odds = cosines / self.profile.spread, np.exp(timing)
        scores = likeness + _TIME * timing - doubts
        for temperature in _TEMPERATURES:
            shares = _mutual_shares(self._with_what_is_known(scores) / temperature)
            shared = shares @ cosines @ shares.T
            lengths = np.sqrt(shared.diagonal().clip(min=1e-9))
            borrowed = shared / np.outer(lengths, lengths * self.profile.spread)
            from_neighbours = (1 - _DIRECT) * (borrowed - likeness)
            from_time = _DIRECT * _TIME * timing + _SHARED_TIME * np.log(shares @ odds @ shares.T)
            scores = likeness + from_neighbours + from_time - _DIRECT * doubts
        return Relations(scores, from_neighbours, from_time, shares)

    def _circumstances(self) -> tuple[Floats, Floats]:
        """For every two, give the log odds of their gap, and what else tells against them."""
        pool, travel = self.pool, self.profile.travel
        timing, doubts = np.zeros((2, len(pool) + 1, len(pool) + 1))
        timing[0, 1:], doubts[0, 1:] = self.timing[pool], SAME_CAMERA * self.own_camera[pool]
        times, (first, second) = self.sightings.times[pool], _pairs(len(pool))
        doubt = SAME_CAMERA * (times.camera_ids[first] == times.camera_ids[second])
        if travel.links:
            timing[first + 1, second + 1] = travel.log_odds(times, first, second)
            doubt += _CONCURRENT * times.concurrent(first, second)
        doubts[first + 1, second + 1] = doubt
        return timing + timing.T, doubts + doubts.T

    def _with_what_is_known(self, scores: Floats) -> Floats:
        scores = scores.copy()
        np.fill_diagonal(scores, _SELF)
        ours: Mask = np.append(True, self.right[self.pool])
        others: Mask = np.append(False, self.wrong[self.pool])
        scores[0, ours & (np.arange(len(ours)) > 0)] = scores[0].max()
        scores[np.ix_(ours, others)] = scores[np.ix_(others, ours)] = _RULED_OUT
        scores[:, 0] = scores[0]
        return scores

    def _timing(self, seen: TrackTimes) -> Floats:
        """Give the log odds of each sighting's time, were any one dated picture to lead to it."""
        count, pictures = len(self.sightings), len(seen.camera_ids)
        if not pictures:
            return np.zeros(count)
        each = self.profile.travel.log_odds(
            self.sightings.times + seen, count + np.arange(pictures)[:, None], np.arange(count)
        )
        return np.asarray(np.log(np.exp(each).mean(axis=0)))


def beneath(scores: Floats, ceiling: float) -> Floats:
    """Lower scores all alike, if need be, so that none is over the ceiling."""
    return scores - max(0, scores.max(initial=-np.inf) - ceiling)


@cache
def _pairs(count: int) -> tuple[Ids, Ids]:
    first, second = np.triu_indices(count, 1)
    return first, second


def _mutual_shares(scores: Floats) -> Floats:
    """Share each row out among the columns that it is near, and that are near it in turn."""
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    mutual = weights * weights.T
    return np.asarray(mutual / mutual.sum(axis=1, keepdims=True))
