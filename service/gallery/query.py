"""What a caller asks for, and its reading as a subject and a filter."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from sqlalchemy import Connection

from spred_reid.catalog import crops, embeddings, tracks
from spred_reid.common import errors
from spred_reid.common.errors import InvalidInputError
from spred_reid.common.times import parse_time
from spred_reid.indexer import images
from spred_reid.indexer.arrays import Vectors, unit
from spred_reid.indexer.context.scoring import UNKNOWN_CAMERA, Subject
from spred_reid.indexer.index import Filter, Rows
from spred_reid.indexer.travel import TrackTimes
from spred_reid.service.access import audit
from spred_reid.service.crops import cameras
from spred_reid.service.gallery.live import Gallery
from spred_reid.service.installation import Installation
from spred_reid.service.storage.image_store import crop_image

MAX_K = 1000
MAX_IMAGES = 32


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
    rerank: bool = True
    group: Literal["track"] | None = None
    case: str | None = None
    reason: str | None = None
    seen_camera: str | None = None
    seen_site: str | None = None
    seen_at: str | None = None
    """Where and when the images were taken. A stored crop brings its own."""

    def for_the_record(self, caller: Installation) -> dict[str, object]:
        """Say what the audit log keeps of it. A missing reason is refused here, if one is due."""
        return {
            "images": [hashlib.sha256(data).hexdigest() for _, data in self.images],
            "by": list(self.crop_ids),
            **audit.purpose(caller, self.case, self.reason),
        }

    def filters(self, caller: Installation) -> tuple[Filter, Filter]:
        """Return which crops may be results, and the wider scope of the sites that are searched."""
        zone = caller.settings.timezone
        since = parse_time(self.since, zone).timestamp() if self.since else None
        until = parse_time(self.until, zone, end_of_day=True).timestamp() if self.until else None
        if since is not None and until is not None and since > until:
            raise InvalidInputError("`since` is later than `until`. Swap them.")
        scope = chosen = None
        if self.sites or self.cameras or caller.sites:
            with caller.database.read() as connection:
                if self.sites or caller.sites:
                    scope = cameras.select(connection, self.sites, ())
                chosen = cameras.select(connection, self.sites, self.cameras)
        return Filter(chosen, since, until), Filter(scope)

    def subject(
        self, caller: Installation, gallery: Gallery, *, busy: bool, wrong: Sequence[int] = ()
    ) -> Subject:
        """`wrong` are stored crops that are known to show other people."""
        if not 1 <= (count := len(self.images) + len(self.crop_ids)) <= MAX_IMAGES:
            raise InvalidInputError(
                f"A query takes 1 to {MAX_IMAGES} pictures of one person, and this has {count}. "
                "Send them as `image`, or give a `crop_id`."
            )
        seen = [self._seen(caller)] * len(self.images)
        vectors = [_embed(gallery, name, data, busy) for name, data in self.images]
        right = others = None
        if self.crop_ids or wrong:
            with caller.database.read() as connection:
                places = tracks.places(connection, [*self.crop_ids, *wrong])
                for crop_id in {*self.crop_ids, *wrong} - places.keys():
                    raise crops.not_found(crop_id)
                right, others = (_rows(connection, gallery, ids) for ids in (self.crop_ids, wrong))
            stored = dict(zip(right.crop_ids.tolist(), right.vectors, strict=True)) if right else {}
            for crop_id in self.crop_ids:
                *_, camera_id, time = places[crop_id]
                seen.append((camera_id, time.timestamp() if time else None))
                vectors.append(
                    stored[crop_id]
                    if crop_id in stored
                    else _embed(gallery, f"crop {crop_id}", crop_image(caller, crop_id), busy)
                )
        camera_ids, times = np.array(seen, float).T
        where = TrackTimes(camera_ids.astype(np.int64), times, times)
        return Subject(unit(np.array(vectors, np.float32)), where, right, others)

    def _seen(self, caller: Installation) -> tuple[int, float | None]:
        if not (self.seen_camera or self.seen_site or self.seen_at):
            return UNKNOWN_CAMERA, None
        if not self.images:
            raise InvalidInputError(
                "`seen_camera` and `seen_at` describe an `image`, and a `crop_id` brings its own. "
                "Leave them out."
            )
        if not self.seen_camera:
            raise InvalidInputError(
                "Travel times need the camera that took the picture. Give `seen_camera` too."
            )
        sites = [self.seen_site] if self.seen_site else self.sites
        with caller.database.read() as connection:
            camera_id, *namesakes = cameras.select(connection, sites, [self.seen_camera])
        if namesakes:
            raise InvalidInputError(
                f"Several sites have a camera called {self.seen_camera!r}. Give `seen_site` too."
            )
        if not self.seen_at:
            return camera_id, None
        zone = caller.settings.timezone
        time = parse_time(self.seen_at, zone)
        if time != parse_time(self.seen_at, zone, end_of_day=True):
            raise InvalidInputError(
                f"`seen_at` is {self.seen_at!r}, a whole day. Add the time of day, or leave it out."
            )
        return camera_id, time.timestamp()


def _rows(connection: Connection, gallery: Gallery, crop_ids: Sequence[int]) -> Rows | None:
    block = embeddings.of_crops(connection, gallery.release.id, crop_ids)
    return Rows(*block) if block else None


def _embed(gallery: Gallery, name: str, data: bytes, busy: bool) -> Vectors:
    try:
        with images.decoded(data) as image:
            return gallery.queries.embed(image, busy=busy)
    except errors.BadImageError as error:
        raise InvalidInputError(f"Cannot use {name}: {error}.") from error
