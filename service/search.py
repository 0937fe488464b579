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
from spred_reid.indexer.embedder import Embedder
from spred_reid.indexer.exact import Filter
from spred_reid.service.browse import crop_image
from spred_reid.service.gallery import LiveGallery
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


@dataclass(frozen=True)
class Match(crops.Crop):
    rank: int
    score: float


class Ranking(BaseModel):
    release: int
    verdict: Literal["match", "no_match", "uncalibrated"]
    threshold: Threshold | None
    searched: int
    matches: list[Match]


def search(live: LiveGallery, query: Query) -> Ranking:
    installation = live.installation
    gallery = live.current()
    embedder = gallery.one_core_embedder if live.update_running else gallery.embedder
    only = _filter(installation, query)
    # One more than asked, since a stored crop finds itself, which says nothing for the verdict.
    hits = gallery.index.search(_vector(installation, embedder, query), query.k + 1, only)
    crop_ids = hits.crop_ids.tolist()
    with installation.database.read() as connection:
        present = crops.describe(connection, crop_ids)
    found = [
        (present[crop_id], score)
        for crop_id, score in zip(crop_ids, hits.scores.tolist(), strict=True)
        if crop_id in present
    ]

    threshold = None
    verdict: Literal["match", "no_match", "uncalibrated"] = "uncalibrated"
    if calibration := gallery.calibration:
        threshold = calibration.threshold(installation.settings.false_match_rate, hits.searched)
        best = next((score for crop, score in found if crop.crop_id != query.crop_id), -np.inf)
        verdict = "match" if best >= threshold.score else "no_match"
    return Ranking(
        release=gallery.release.id,
        verdict=verdict,
        threshold=threshold,
        searched=hits.searched,
        matches=[
            Match(rank=rank, score=round(score, 5), **vars(crop))
            for rank, (crop, score) in enumerate(found[: query.k], start=1)
        ],
    )


def _vector(installation: Installation, embedder: Embedder, query: Query) -> Vectors:
    files = list(query.images)
    if query.crop_id is not None:
        files.append((f"crop {query.crop_id}", crop_image(installation, query.crop_id)))
    if not 1 <= len(files) <= MAX_IMAGES:
        raise InvalidInputError(
            f"A query takes 1 to {MAX_IMAGES} pictures of one person, and this has {len(files)}. "
            "Send them as `image`, or give a `crop_id`."
        )
    vectors = []
    for name, data in files:
        try:
            vectors.append(embedder.embed(images.decode(data)))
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
