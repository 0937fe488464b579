"""Say whether a search found the person, by the calibration of each site that it looked at."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from spred_reid.indexer.arrays import Ids, Mask
from spred_reid.indexer.context import standing
from spred_reid.indexer.context.label_calibration import Threshold
from spred_reid.indexer.context.ranking import Search, Site
from spred_reid.indexer.context.standing import Standings

Verdict = Literal["match", "no_match", "uncalibrated"]
_FOR_TIME = 0.75
"""Of the false matches that are allowed. Looks keep the rest, to find someone on another day."""
_LEADING = 10


@dataclass(frozen=True)
class Trial:
    """One site's evidence of one kind, against what strangers reach there."""

    standing: float
    threshold: Threshold
    likely: Ids

    @property
    def passed(self) -> bool:
        return self.standing >= self.threshold.score


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    trial: Trial | None = None
    """The one that came out best."""
    likely: Collection[int] = ()
    """The crops that a match rests on."""
    uncalibrated: Collection[str] = ()
    """The sites that have one of the nearest crops, but cannot judge it."""


def decide(search: Search, false_match_rate: float) -> Decision:
    """The subject's own tracks say nothing. The rate is shared among all the crops in the scope."""
    trials: list[Trial] = []
    uncalibrated, leading = [], search.hits.rows[:_LEADING]
    for site in search.sites:
        if site.by_times:
            trials += _by_times(search, site, false_match_rate)
        elif site.by_labels:
            trials += _by_labels(search, site, false_match_rate)
        elif site.has(leading).any():
            uncalibrated.append(site.name)
    best = max(trials, key=lambda trial: trial.standing - trial.threshold.score, default=None)
    if best and best.passed:
        likely = {crop_id for trial in trials if trial.passed for crop_id in trial.likely.tolist()}
        return Decision("match", best, likely)
    if uncalibrated or not leading:
        return Decision("uncalibrated", uncalibrated=uncalibrated)
    return Decision("no_match", best)


def _by_times(search: Search, site: Site, rate: float) -> Iterator[Trial]:
    scoring, calibration = search.scorings.get(site), site.by_times
    if not scoring or not calibration or site.cohort is None:
        return
    sightings, found = scoring.sightings, Standings.of(scoring, site.cohort)
    frames = sightings.frames
    counted = sightings.having(search.only.admits(frames) & _others(search, frames.track_keys))
    rate *= min(1, calibration.crops / max(search.in_scope, 1))
    for_time = 0 if found.with_time is None else _FOR_TIME
    for standings, tail, share in (
        (found.by_looks, calibration.by_looks, 1 - for_time),
        (found.with_time, calibration.with_time, for_time),
    ):
        if standings is not None and counted.any():
            best, threshold = standing.best(standings, counted), tail.threshold(rate * share)
            likely = counted & (standings >= threshold.score)
            yield Trial(best, threshold, frames.crop_ids[likely[sightings.of_frame]])


def _by_labels(search: Search, site: Site, rate: float) -> Iterator[Trial]:
    rows, _, cosines, _ = search.by_cosine
    counted = site.has(rows) & _others(search, rows.track_keys)
    if site.by_labels and counted.any():
        threshold = site.by_labels.threshold(rate, search.in_scope)
        likely = rows.crop_ids[counted & (cosines >= threshold.score)]
        yield Trial(float(cosines[counted].max()), threshold, likely)


def _others(search: Search, track_keys: Ids) -> Mask:
    own = search.subject.right
    return ~np.isin(track_keys, own.track_keys if own else [])
