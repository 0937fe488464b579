"""Where one person went: the sightings that are probably theirs, and that can all be true."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from spred_reid.indexer.arrays import Floats, Ids, Mask
from spred_reid.indexer.context.scoring import Scoring
from spred_reid.indexer.travel import TrackTimes, TravelTimes

_STEEPNESS = 2
_QUICK = 0.02  # Nobody takes under half as long as this share of people do.
_ALONE = 0.3  # A sighting with no good others is judged by its own score.


def confidences(scoring: Scoring) -> Floats:
    """Estimate for each sighting of the pool the chance that it shows the subject.

    Half of the evidence is its own score, and half how it fits with the subject's best others.
    """
    right, wrong = scoring.right[scoring.pool], scoring.wrong[scoring.pool]
    own, between = scoring.relations.scores[0, 1:], scoring.relations.scores[1:, 1:]
    others = np.exp(own - own.max()) * ~np.eye(len(own), dtype=np.bool_) * ~wrong
    fit = (np.vecdot(others, between) + _ALONE * own) / (others.sum(axis=1) + _ALONE)
    # Someone who is ruled out is a rival for each sighting that is more like them.
    rival = between[wrong].max(axis=0, initial=_even_odds(own, scoring.profile.usual_match))
    chances = 1 / (1 + np.exp(_STEEPNESS * (rival - (own + fit) / 2)))
    return np.select([right, wrong], [1.0, 0.0], chances)


def _even_odds(scores: Floats, usual_match: float) -> float:
    """Return the score at which a sighting is as likely as not to show the subject.

    It rises with the crowd of lookalikes, which is the lower half of the pool. It also rises with
    the best few scores, since a person's own sightings are seldom far behind those. The weights
    come from a logistic regression.
    """
    ascending = np.sort(scores)
    crowd = min(ascending[: 1 + len(scores) // 2].mean(), 0.65 * usual_match)
    return float(0.425 * usual_match + 0.78 * crowd + 0.22 * ascending[-3:].mean())


class Route(NamedTuple):
    """Sightings, the surest first."""

    sightings: Ids
    confidences: Floats
    clock_offsets: Floats
    """The seconds that were taken off each one's time, for a clock that is off."""


def trace(scoring: Scoring, allowed: Mask, least_confidence: float) -> Route:
    """Take the surest sightings first, and leave out any that one of them makes impossible."""
    chances, travel = confidences(scoring), scoring.profile.travel
    order = np.argsort(-chances, kind="stable")
    order = order[(chances[order] >= least_confidence) & allowed[scoring.pool[order]]]
    sightings, chances = scoring.pool[order], chances[order]
    times = scoring.sightings.times[sightings]
    offsets = _clock_offsets(times, travel)
    clashes, kept = _clashes(times, offsets, travel), np.zeros(len(order), np.bool_)
    for place, sighting in enumerate(sightings):
        kept[place] = scoring.right[sighting] or not (clashes[place] & kept).any()
    return Route(sightings[kept], chances[kept], offsets[kept])


def _clock_offsets(times: TrackTimes, travel: TravelTimes) -> Floats:
    """A clock may be off for only part of the day, so correct it where that fits the others."""
    offsets = np.array([travel.clock_offsets.get(i, 0.0) for i in times.camera_ids.tolist()])
    trusted = times.middles[(offsets == 0) & ~np.isnan(times.middles)]
    as_given, corrected = (
        abs(middles[:, None] - trusted).min(axis=1, initial=np.inf)
        for middles in (times.middles, times.middles - offsets)
    )
    return np.where(corrected < as_given, offsets, 0)


def _clashes(times: TrackTimes, offsets: Floats, travel: TravelTimes) -> Mask:
    """Mark every two sightings that one person cannot have given, where times say anything."""
    rows, cameras = np.arange(len(offsets)), times.camera_ids
    starts, ends, middles = (t - offsets for t in (times.starts, times.ends, times.middles))
    at_once = np.minimum.outer(ends, ends) >= np.maximum.outer(starts, starts)
    clashes = at_once & (cameras[:, None] != cameras) | times.concurrent(rows[:, None], rows)
    for one, other in combinations(np.unique(cameras).tolist(), 2):
        if (gaps := travel.walks.get((one, other))) is not None:
            # Cameras that share a view have gaps of next to nothing, and so never clash.
            firsts, seconds = np.ix_(cameras == one, cameras == other)
            too_soon = abs(middles[firsts] - middles[seconds]) < np.quantile(abs(gaps), _QUICK) / 2
            clashes[firsts, seconds] = clashes[seconds, firsts] = too_soon
    return np.asarray(clashes & bool(travel.links))
