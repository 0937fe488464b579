"""Rank the gallery by likeness to a person."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel

from spred_reid.catalog import crops, names
from spred_reid.catalog.errors import InvalidInputError
from spred_reid.catalog.times import parse_time
from spred_reid.indexer import images
from spred_reid.indexer.arrays import Vectors, unit
from spred_reid.indexer.calibration import Threshold
from spred_reid.indexer.index import Filter
from spred_reid.indexer.rerank import CANDIDATES, rerank
from spred_reid.service.browse import crop_image
from spred_reid.service.gallery import Gallery, LiveGallery
from spred_reid.service.installation import Installation

MAX_K = 1000
MAX_IMAGES = 32


@dataclass(frozen=True)
class Query:
    """Pictures of one person, as (name, bytes) or as a stored crop, and where and when to look."""

    images: Sequence[tuple[str, bytes]] = ()
    crop_id: int | None = None
    k: int = 10
    sites: Sequence[str] = ()
    cameras: Sequence[str] = ()
    since: str | None = None
    until: str | None = None
    rerank: bool = False


@dataclass(frozen=True)
class Match(crops.Crop):
    rank: int
    score: float
    """What the ranking is ordered by."""
    cosine: float
    """What the verdict rests on. It is the score, unless that is re-ranked."""


class Ranking(BaseModel):
    release: int
    verdict: Literal["match", "no_match", "uncalibrated"]
    threshold: Threshold | None
    searched: int
    matches: list[Match]


def search(live: LiveGallery, query: Query) -> Ranking:
    installation, gallery = live.installation, live.current()
    only, vector = _filter(installation, query), _vector(live, gallery, query)
    # One more than asked, since a stored crop finds itself, which says nothing for the verdict.
    hits = gallery.index.search(vector, max(query.k + 1, query.rerank * CANDIDATES), only)
    found = unit(hits.vectors.astype(np.float32))  # rounding them for storage moved their length
    crop_ids, cosines = hits.crop_ids.tolist(), (found @ vector).tolist()
    scores = rerank(vector, found).tolist() if query.rerank else cosines
    places = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)[: query.k + 1]
    with installation.database.read() as connection:
        present = crops.describe(connection, list({crop_ids[p] for p in places} | {*crop_ids[:2]}))

    threshold = None
    verdict: Literal["match", "no_match", "uncalibrated"] = "uncalibrated"
    if calibration := gallery.calibration:
        threshold = calibration.threshold(installation.settings.false_match_rate, hits.searched)
        others = present.keys() - {query.crop_id}
        best = max((c for i, c in zip(crop_ids, cosines, strict=True) if i in others), default=-1)
        verdict = "match" if best >= threshold.score else "no_match"
    shown = [place for place in places if crop_ids[place] in present][: query.k]
    return Ranking(
        release=gallery.release.id,
        verdict=verdict,
        threshold=threshold,
        searched=hits.searched,
        matches=[
            Match(
                rank=rank,
                score=round(scores[place], 5),
                cosine=round(cosines[place], 5),
                **vars(present[crop_ids[place]]),
            )
            for rank, place in enumerate(shown, start=1)
        ],
    )


def _vector(live: LiveGallery, gallery: Gallery, query: Query) -> Vectors:
    files = list(query.images)
    if query.crop_id is not None:
        files.append((f"crop {query.crop_id}", crop_image(live.installation, query.crop_id)))
    if not 1 <= len(files) <= MAX_IMAGES:
        raise InvalidInputError(
            f"A query takes 1 to {MAX_IMAGES} pictures of one person, and this has {len(files)}. "
            "Send them as `image`, or give a `crop_id`."
        )
    vectors = []
    for name, data in files:
        try:
            vectors.append(gallery.queries.embed(images.decode(data), busy=live.busy))
        except images.BadImageError as error:
            raise InvalidInputError(f"Cannot use {name}: {error}.") from error
    return unit(np.mean(vectors, axis=0))


def _filter(installation: Installation, query: Query) -> Filter:
    since, until = (
        parse_time(text, installation.settings.timezone).timestamp() if text else None
        for text in (query.since, query.until)
    )
    if since is not None and until is not None and since > until:
        raise InvalidInputError("`since` is later than `until`. Swap them.")
    if not query.sites and not query.cameras:
        return Filter(None, since, until)
    sites = {names.clean(site, "site") for site in query.sites}
    cameras = {names.clean(camera, "camera") for camera in query.cameras}
    with installation.database.read() as connection:
        known = crops.camera_ids(connection)
    camera_ids = [
        camera_id
        for (site, camera), camera_id in known.items()
        if (not sites or site in sites) and (not cameras or camera in cameras)
    ]
    return Filter(camera_ids, since, until)
