"""Follow a person from camera to camera."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from pydantic import BaseModel

from spred_reid.catalog import crops
from spred_reid.common.errors import InvalidInputError
from spred_reid.indexer.context import route, verdict
from spred_reid.indexer.context.ranking import Search
from spred_reid.indexer.context.scoring import Scoring
from spred_reid.indexer.context.verdict import Verdict
from spred_reid.indexer.index import Filter
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.gallery.query import Query
from spred_reid.service.installation import Installation

LEAST_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Stop(crops.Crop):
    """One sighting, described by its most typical crop."""

    crop_ids: list[int]
    first_at: datetime | None
    last_at: datetime | None
    """By the camera's own clock."""
    clock_offset: float
    """The seconds by which that clock was ahead. The order and the gaps allow for it."""
    gap: float | None
    """Seconds from the end of the sighting before. It is negative where two views overlap."""
    confidence: float
    confirmed: bool


class Route(BaseModel):
    """A lead to check, and never an identification."""

    release: int
    verdict: Verdict
    """As for a search. Unless it is `match`, the route may well be a lookalike's."""
    sightings: list[Stop]
    reason: str | None
    """Why there are none, if there are none."""


def trace(
    live: LiveGallery,
    query: Query,
    caller: Installation,
    wrong: Sequence[int] = (),
    least_confidence: float = LEAST_CONFIDENCE,
) -> Route:
    """Take the query's stored crops as confirmed, and the `wrong` ones as other people."""
    if both := set(wrong).intersection(query.crop_ids):
        raise InvalidInputError(f"Crop {min(both)} is given as both right and wrong. Choose one.")
    asked, gallery = query.for_the_record(caller), live.current()
    only, sites = query.filters(caller)
    subject = query.subject(caller, gallery, busy=live.busy, wrong=wrong)
    # Someone who comes every day has more sightings than a search weighs, so time narrows it.
    scope = Filter(sites.camera_ids, only.since, only.until)
    search = Search(gallery.index, gallery.sites, subject, 0, scope, scope)
    stops = _in_turn(caller, [_stops(s, only, least_confidence) for s in search.scorings.values()])
    caller.record(
        "searched",
        what="route",
        **asked,
        wrong=list(wrong),
        release=gallery.release.id,
        crops=[crop_id for stop in stops for crop_id in stop.crop_ids],
    )
    reason = "No sighting is likely enough to be this person. A search still ranks the nearest."
    if not search.scorings:
        reason = "There are too few searchable crops here to follow anyone. Upload more."
    return Route(
        release=gallery.release.id,
        verdict=verdict.decide(search, caller.settings.false_match_rate).verdict,
        sightings=stops,
        reason=None if stops else reason,
    )


@dataclass(frozen=True)
class _Found:
    crop_ids: list[int]
    start: float
    end: float
    clock_offset: float
    confidence: float
    confirmed: bool


def _stops(scoring: Scoring, only: Filter, least_confidence: float) -> list[_Found]:
    sightings = scoring.sightings
    frames, times = sightings.frames, sightings.times
    admitted = only.admits(frames)
    found = route.trace(scoring, sightings.having(admitted), least_confidence)
    stops = []
    for row, confidence, offset in zip(*found, strict=True):
        own = frames[admitted & (sightings.of_frame == row)]
        vectors = own.vectors.astype(np.float32)
        crop_ids = own.crop_ids[np.argsort(-vectors @ vectors.sum(axis=0))].tolist()
        span = float(times.starts[row]), float(times.ends[row])
        confirmed = bool(scoring.right[row])
        stops.append(_Found(crop_ids, *span, float(offset), round(float(confidence), 2), confirmed))
    return stops


def _in_turn(caller: Installation, by_site: Sequence[Sequence[_Found]]) -> list[Stop]:
    found = [stop for stops in by_site for stop in stops]
    with caller.database.read() as connection:
        present = crops.describe(connection, [stop.crop_ids[0] for stop in found])
    found = [stop for stop in found if stop.crop_ids[0] in present]
    found.sort(key=lambda stop: np.nan_to_num(stop.start - stop.clock_offset, nan=np.inf))
    stops, last_end = [], np.nan
    for stop in found:
        gap, last_end = stop.start - stop.clock_offset - last_end, stop.end - stop.clock_offset
        stops.append(
            Stop(
                **vars(present[stop.crop_ids[0]]),
                crop_ids=stop.crop_ids,
                first_at=_moment(stop.start),
                last_at=_moment(stop.end),
                clock_offset=stop.clock_offset,
                gap=None if np.isnan(gap) else round(gap, 1),
                confidence=stop.confidence,
                confirmed=stop.confirmed,
            )
        )
    return stops


def _moment(seconds: float) -> datetime | None:
    return None if np.isnan(seconds) else datetime.fromtimestamp(seconds, UTC)
