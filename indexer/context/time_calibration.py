"""Learn with no labels how high a stranger can stand, by asking for people who are not there.

A stored crop is searched for among the sightings that are far from it in time, where its person
is usually absent. Given some other crop's time, it also shows what chance makes of travel times.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from spred_reid.common.progress import Meter
from spred_reid.indexer.arrays import Floats, Mask, Vectors
from spred_reid.indexer.context import nearby, standing
from spred_reid.indexer.context.label_calibration import Threshold
from spred_reid.indexer.context.profile import Profile
from spred_reid.indexer.context.scoring import NOWHERE, Scoring, Subject
from spred_reid.indexer.context.sightings import Sightings
from spred_reid.indexer.context.standing import Standings
from spred_reid.indexer.index import EVERYTHING, Index, Rows
from spred_reid.indexer.indexes.local import LocalIndex
from spred_reid.indexer.travel import TrackTimes, TravelTimes

_FEWEST_PROBES, _LEAST_GALLERY = 200, 0.5
_VISIT = 600  # seconds either side of a sighting, within which its person is taken to be about
_TAIL = 0.05
_UNDERSTATED = 2
"""Real strangers stand high up to twice as often as probes do. Companions dress alike, and the
likest strangers are mistaken for people who came back."""
_SURE, _INTERVAL = 1.28, 1.64  # standard errors, for 90% on one side and on both
_RETURNED = (0.71, 0.78)  # by looks, and with time, which a return seldom fits


@dataclass(frozen=True)
class Tail:
    """A `share` of strangers' searches stand over `level`, and by `scale` on average."""

    level: float
    scale: float
    share: float
    count: int

    @classmethod
    def fit(cls, standings: Floats, gallery_share: float) -> Self:
        """`gallery_share` is how much of the site's gallery each of these searches looked at."""
        level = float(np.quantile(standings, 1 - _TAIL))
        over = standings[standings >= level] - level
        return cls(level, max(float(over.mean()), 1e-3), _TAIL / gallery_share, len(over))

    def threshold(self, false_match_rate: float) -> Threshold:
        """Take the tail as exponential. Real ones are lighter, so far out this errs high."""
        steps = np.log(_UNDERSTATED * self.share / false_match_rate)
        error = np.sqrt((1 + steps**2) / self.count)
        lower, upper = false_match_rate * np.exp(error * (np.array([-1, 1]) * _INTERVAL - _SURE))
        score = self.level + self.scale * (steps + _SURE * error)
        return Threshold(float(score), (float(lower), float(min(upper, 1))))


@dataclass(frozen=True)
class TimeCalibration:
    by_looks: Tail
    with_time: Tail
    crops: int
    """How many the probes searched. A search among more meets more strangers."""


def calibrate(
    frames: Rows, crops: int, profile: Profile, cohort: Rows, meter: Meter
) -> TimeCalibration | None:
    """Search a sample's frames, which stand for that many crops, with each crop of the cohort.

    Return None if times cannot tell who is absent at this site.
    """
    if not profile.travel.links or len(cohort) < _FEWEST_PROBES:
        return None
    index = LocalIndex(frames.vectors.shape[1])
    index.add([frames])
    found = np.array(list(_probe(index, profile, cohort, meter)))
    if len(found) < _FEWEST_PROBES:
        return None
    gallery_shares, by_looks, with_time, near, far = found.T
    tails = (
        Tail.fit(standings[_stayed_away(near, far, share)], float(gallery_shares.mean()))
        for standings, share in zip((by_looks, with_time), _RETURNED, strict=True)
    )
    return TimeCalibration(next(tails), next(tails), crops)


def _stayed_away(near: Floats, far: Floats, share: float) -> Mask:
    """Leave out the probes whose person came back, and would pass for a perfect lookalike.

    These are the best scores that a probe's whole visit finds, within it and far from it. A far
    one that is a good share of a usual near one is a return. A model too weak to set that share
    clear of the usual far scores keeps every probe, which errs on the strict side.
    """
    lower, middle = np.quantile(far, [0.25, 0.5])
    cut = share * np.median(near)
    return np.asarray((far <= cut) | (cut < 2 * middle - lower))


def _probe(index: Index, profile: Profile, cohort: Rows, meter: Meter) -> Iterator[list[float]]:
    """Give for each probe its share of the gallery, its two standings, and its two best scores."""
    vectors, space, travel = cohort.vectors.astype(np.float32), profile.space, profile.travel
    whitened = space.place(vectors, cohort.camera_ids)
    seen, rng = TrackTimes(cohort.camera_ids, cohort.times, cohort.times), np.random.default_rng(0)
    for row in np.arange(len(cohort))[:, None]:
        meter.advance(1)
        others = _far_from(seen[row], seen, travel)
        other_times = np.flatnonzero(others & (seen.camera_ids == seen.camera_ids[row]))
        if others.mean() < _LEAST_GALLERY or not len(other_times):
            continue
        subject = Subject(vectors[row], seen[row], right=cohort[row])
        near = nearby.nearest(index, subject.vector, EVERYTHING)[1]
        sightings = Sightings.of(nearby.with_their_tracks(index, near), space)
        if not (far := _far_from(subject.seen, sightings.times, travel)).any():
            continue
        by_looks, with_time = (
            _standing(Subject(vectors[row], claimed), sightings[far], profile, whitened[others])
            for claimed in (NOWHERE, seen[rng.choice(other_times, 1)])
        )
        visit = Scoring(subject, sightings, profile)
        elsewhere = ~far & (visit.own_camera == 0)
        best = (visit.scores[among].max(initial=0) for among in (elsewhere, far))
        yield [others.mean(), by_looks, with_time, *best]


def _standing(subject: Subject, sightings: Sightings, profile: Profile, cohort: Vectors) -> float:
    found = Standings.of(Scoring(subject, sightings, profile), cohort)
    standings = found.by_looks if found.with_time is None else found.with_time
    return standing.best(standings, np.ones(len(sightings), np.bool_))


def _far_from(one: TrackTimes, others: TrackTimes, travel: TravelTimes) -> Mask:
    """Mark the dated tracks outside one's visit, both by their own clocks and by the usual gaps."""
    gaps = others.middles - one.middles[0]
    far: Mask = abs(gaps) > _VISIT
    for camera_id, usual in travel.usual_gaps.get(int(one.camera_ids[0]), {}).items():
        far &= (others.camera_ids != camera_id) | (abs(gaps - usual) > _VISIT)
    return far
