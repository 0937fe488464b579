"""Rank the gallery by likeness to a person."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import cameras, crops, tracks
from spred_reid.catalog.cameras import Camera
from spred_reid.catalog.tracks import Span
from spred_reid.common import errors, names
from spred_reid.common.errors import InvalidInputError
from spred_reid.common.times import parse_time
from spred_reid.indexer import images
from spred_reid.indexer.arrays import Vectors, unit
from spred_reid.indexer.calibration import Threshold
from spred_reid.indexer.index import Filter, Hits
from spred_reid.indexer.rerank import CANDIDATES, rerank
from spred_reid.service.access import audit
from spred_reid.service.crops.cameras import silent
from spred_reid.service.gallery.live import Gallery, LiveGallery
from spred_reid.service.installation import Installation
from spred_reid.service.storage.image_store import crop_image

MAX_K = 1000
MAX_IMAGES = 32
MAX_GROUPED = 16_000
"""Tracks are sought among this many of the nearest crops, at most."""

Verdict = Literal["match", "no_match", "uncalibrated"]


@dataclass(frozen=True)
class Query:
    """Pictures of one person, as (name, bytes) or as stored crops, and where and when to look."""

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
    """What the ranking is ordered by."""
    cosine: float
    """What the verdict rests on. It is the score, unless that is re-ranked."""
    span: Span | None
    """Of its whole track, when grouped."""


class Ranking(BaseModel):
    release: int
    verdict: Verdict
    threshold: Threshold | None
    searched: int
    matches: list[Match]
    silent_cameras: list[Camera]
    """With a `no_match`, the cameras searched that have stopped sending."""


@dataclass(frozen=True)
class _Hit:
    crop_id: int
    track_key: int
    score: float
    cosine: float


def search(live: LiveGallery, query: Query, caller: Installation) -> Ranking:
    """Among the sites that the caller may see. The audit log has it before it is answered."""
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

        threshold, quiet = None, []
        verdict: Verdict = "uncalibrated"
        if calibration := gallery.calibration:
            threshold = calibration.threshold(
                installation.settings.false_match_rate, found.searched
            )
            verdict = "match" if max(others, default=-1) >= threshold.score else "no_match"
        if verdict == "no_match":
            quiet = silent(connection, installation.settings)
        return Ranking(
            release=gallery.release.id,
            verdict=verdict,
            threshold=threshold,
            searched=found.searched,
            matches=_matches(connection, shown[: query.k], grouped=bool(query.group)),
            silent_cameras=[c for c in quiet if only.camera_ids is None or c.id in only.camera_ids],
        )


def _ranked(connection: Connection, found: Hits, vector: Vectors, query: Query) -> list[_Hit]:
    """Best first."""
    vectors = unit(found.vectors.astype(np.float32))  # rounding them for storage moved their length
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
            vectors.append(gallery.queries.embed(images.decode(data), busy=busy))
        except errors.BadImageError as error:
            raise InvalidInputError(f"Cannot use {name}: {error}.") from error
    return unit(np.mean(vectors, axis=0))


def _filter(installation: Installation, query: Query) -> Filter:
    since, until = (
        parse_time(text, installation.settings.timezone).timestamp() if text else None
        for text in (query.since, query.until)
    )
    if since is not None and until is not None and since > until:
        raise InvalidInputError("`since` is later than `until`. Swap them.")
    if not (query.sites or query.cameras or installation.sites):
        return Filter(None, since, until)
    sites = {names.clean(site, "site") for site in query.sites}
    wanted = {names.clean(camera, "camera") for camera in query.cameras}
    with installation.database.read() as connection:
        return Filter(cameras.matching(connection, sites, wanted), since, until)
