"""Rank the gallery by likeness to a person."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import crops, tracks
from spred_reid.catalog.cameras import Camera
from spred_reid.catalog.tracks import Span
from spred_reid.common import errors
from spred_reid.common.errors import InvalidInputError
from spred_reid.common.times import parse_time
from spred_reid.indexer import images
from spred_reid.indexer.arrays import Vectors, unit
from spred_reid.indexer.calibration import Threshold
from spred_reid.indexer.index import Filter, Hits, Index
from spred_reid.indexer.rerank import CANDIDATES, rerank
from spred_reid.service.access import audit
from spred_reid.service.crops import cameras
from spred_reid.service.gallery.live import Gallery, LiveGallery
from spred_reid.service.installation import Installation
from spred_reid.service.storage.image_store import crop_image

MAX_K = 1000
MAX_IMAGES = 32
MAX_GROUPED = 16_000
"""Tracks are sought among this many of the nearest crops, at most."""
_END_OF_TIME = 1e12  # epoch seconds, later than any date

Verdict = Literal["match", "no_match", "uncalibrated"]


@dataclass(frozen=True)
class Query:
    """One person's pictures, as (name, bytes) or as stored crops, and where and when to look."""

    images: Sequence[tuple[str, bytes]] = ()
    crop_ids: Sequence[int] = ()
    k: int = 10
    sites: Sequence[str] = ()
    cameras: Sequence[str] = ()
    since: str | None = None
    until: str | None = None
    rerank: bool = False
    group: Literal["track"] | None = None
    case: str | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Match(crops.Crop):
    rank: int
    score: float
    """The ranking is ordered by this."""
    cosine: float
    """The verdict rests on this. It equals the score unless the query asked for re-ranking."""
    span: Span | None
    """The size and duration of the crop's whole track, when results are grouped by track."""


class LeftOut(BaseModel):
    """How many crops of the chosen cameras the time filter kept out of a search."""

    undated: int = 0
    other_times: int = 0

    def __str__(self) -> str:
        counts = {"with no capture time": self.undated, "captured at other times": self.other_times}
        parts = [f"{count:,} {kind}" for kind, count in counts.items() if count]
        return f"The time filter left out crops: {' and '.join(parts)}." if parts else ""


class Ranking(BaseModel):
    release: int
    verdict: Verdict
    reason: str | None
    """Why the verdict is `uncalibrated`, if it is."""
    threshold: Threshold | None
    searched: int
    left_out: LeftOut
    matches: list[Match]
    silent_cameras: list[Camera]
    """The chosen cameras that have stopped sending, after a `no_match` or an empty search."""


@dataclass(frozen=True)
class _Hit:
    crop_id: int
    track_key: int
    score: float
    cosine: float


def search(live: LiveGallery, query: Query, caller: Installation) -> Ranking:
    """Search the sites that the caller may see, and record the search before returning it."""
    why, gallery = audit.purpose(caller, query.case, query.reason), live.current()
    only, vector = _filter(caller, query), _vector(caller, gallery, query, live.busy)
    ranking = _rank(caller, gallery, vector, only, query)
    caller.record(
        "searched",
        images=[hashlib.sha256(data).hexdigest() for _, data in query.images],
        by=list(query.crop_ids),
        release=ranking.release,
        crops=[match.crop_id for match in ranking.matches],
        **why,
    )
    return ranking


def _rank(
    installation: Installation, gallery: Gallery, vector: Vectors, only: Filter, query: Query
) -> Ranking:
    with installation.database.read() as connection:
        own = (
            {place.track_key for place in tracks.places(connection, query.crop_ids).values()}
            if query.crop_ids
            else set()
        )
        # Stored crops find their own tracks, which say nothing for the verdict.
        wanted = max(query.k * (8 if query.group else 1) + len(own), query.rerank * CANDIDATES)
        while True:
            found = gallery.index.search(vector, wanted, only)
            hits = _ranked(connection, found, vector, query)
            shown = _one_of_each_track(hits) if query.group else hits
            others = [hit.cosine for hit in hits if hit.track_key not in own]
            if (others and len(shown) >= query.k) or wanted >= min(found.searched, MAX_GROUPED):
                break
            wanted = min(4 * wanted, MAX_GROUPED)

        left_out = _left_out(gallery.index, vector, only, found.searched)
        threshold, reason, quiet = None, None, []
        verdict: Verdict = "uncalibrated"
        if not found.searched:
            reason = _why_nothing_was_searched(left_out)
        elif calibration := gallery.calibration:
            threshold = calibration.threshold(
                installation.settings.false_match_rate, found.searched
            )
            verdict = "match" if max(others, default=-1) >= threshold.score else "no_match"
        else:
            reason = "Too few people are labelled to tell a match from a lookalike. Label more."
        if verdict == "no_match" or not found.searched:
            quiet = cameras.silent(connection, installation.settings)
        return Ranking(
            release=gallery.release.id,
            verdict=verdict,
            reason=reason,
            threshold=threshold,
            searched=found.searched,
            left_out=left_out,
            matches=_matches(connection, shown[: query.k], grouped=bool(query.group)),
            silent_cameras=[c for c in quiet if only.camera_ids is None or c.id in only.camera_ids],
        )


def _left_out(index: Index, vector: Vectors, only: Filter, searched: int) -> LeftOut:
    """Count what the time filter left out. The catalogue would have to scan every crop for it."""
    if only.since is None and only.until is None:
        return LeftOut()
    anytime = Filter(only.camera_ids)
    total = len(index) if only.camera_ids is None else index.search(vector, 1, anytime).searched
    dated = index.search(vector, 1, replace(anytime, until=_END_OF_TIME)).searched
    # The index may change between the counts, so a difference could come out negative.
    return LeftOut(undated=max(0, total - dated), other_times=max(0, dated - searched))


def _why_nothing_was_searched(left_out: LeftOut) -> str:
    if counts := str(left_out):
        return f"Nothing was searched. {counts} Widen or remove it."
    return (
        "Nothing was searched, because those cameras have no searchable crop. New crops take a "
        "moment to become searchable, and a batch whose use is `train` never does."
    )


def _ranked(connection: Connection, found: Hits, vector: Vectors, query: Query) -> list[_Hit]:
    """Score the hits again at full precision, and return them best first."""
    vectors = unit(found.vectors.astype(np.float32))  # Rounding for storage changed their lengths.
    crop_ids, cosines = found.crop_ids.tolist(), (vectors @ vector).tolist()
    scores = rerank(vector, vectors).tolist() if query.rerank else cosines
    places = tracks.places(connection, crop_ids) if query.group or query.crop_ids else {}
    hits = [
        _Hit(crop_id, places[crop_id].track_key if crop_id in places else -crop_id, score, cosine)
        for crop_id, score, cosine in zip(crop_ids, scores, cosines, strict=True)
    ]
    return sorted(hits, key=lambda hit: -hit.score)


def _one_of_each_track(hits: Sequence[_Hit]) -> list[_Hit]:
    best: dict[int, _Hit] = {}
    for hit in hits:
        best.setdefault(hit.track_key, hit)
    return list(best.values())


def _matches(connection: Connection, hits: Sequence[_Hit], *, grouped: bool) -> list[Match]:
    present = crops.describe(connection, [hit.crop_id for hit in hits])
    spans = tracks.spans(connection, [hit.track_key for hit in hits]) if grouped else {}
    found = [(hit, present[hit.crop_id]) for hit in hits if hit.crop_id in present]
    return [
        Match(
            **vars(crop),
            rank=rank,
            score=round(hit.score, 5),
            cosine=round(hit.cosine, 5),
            span=spans.get(hit.track_key, Span(1, crop.captured_at, crop.captured_at))
            if grouped
            else None,
        )
        for rank, (hit, crop) in enumerate(found, start=1)
    ]


def _vector(installation: Installation, gallery: Gallery, query: Query, busy: bool) -> Vectors:
    if not 1 <= (count := len(query.images) + len(query.crop_ids)) <= MAX_IMAGES:
        raise InvalidInputError(
            f"A query takes 1 to {MAX_IMAGES} pictures of one person, and this has {count}. "
            "Send them as `image`, or give a `crop_id`."
        )
    stored = [(f"crop {i}", crop_image(installation, i)) for i in query.crop_ids]
    vectors = []
    for name, data in (*query.images, *stored):
        try:
            with images.decoded(data) as image:
                vectors.append(gallery.queries.embed(image, busy=busy))
        except errors.BadImageError as error:
            raise InvalidInputError(f"Cannot use {name}: {error}.") from error
    return unit(np.mean(vectors, axis=0))


def _filter(installation: Installation, query: Query) -> Filter:
    zone = installation.settings.timezone
    since = parse_time(query.since, zone).timestamp() if query.since else None
    until = parse_time(query.until, zone, end_of_day=True).timestamp() if query.until else None
    if since is not None and until is not None and since > until:
        raise InvalidInputError("`since` is later than `until`. Swap them.")
    if not (query.sites or query.cameras or installation.sites):
        return Filter(None, since, until)
    with installation.database.read() as connection:
        return Filter(cameras.select(connection, query.sites, query.cameras), since, until)
