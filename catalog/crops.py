"""Adding, describing and deleting crops."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from sqlalchemy import Connection, FromClause, Select, bindparam, exists, func, insert, select

from spred_reid.catalog import scope
from spred_reid.catalog import tracks as tracking
from spred_reid.catalog.batches import SEARCHABLE, Batch
from spred_reid.catalog.cameras import find_or_add
from spred_reid.catalog.labels import CURRENT
from spred_reid.catalog.packs import Place
from spred_reid.catalog.passes import Sighting, TrackName
from spred_reid.catalog.tables import (
    batches,
    cameras,
    crops,
    filenames,
    identities,
    labels,
    sites,
    tombstones,
    tracks,
)
from spred_reid.common import names
from spred_reid.common.errors import NotFoundError
from spred_reid.common.times import now


class NewCrop(NamedTuple):
    file: str
    digest: bytes
    camera: str
    """By the name that it first came under."""
    captured_at: datetime | None
    track: TrackName | None
    fingerprint: bytes
    """Equal for duplicates: the same bytes from the same camera with the same time."""

    @property
    def sighting(self) -> Sighting | None:
        return Sighting(self.camera, self.track, self.captured_at) if self.track else None

    @classmethod
    def of(
        cls,
        file: str,
        digest: bytes,
        site: str,
        camera: str,
        time: datetime | None,
        track: TrackName | None,
    ) -> Self:
        source = f"{site}\n{camera}\n{time and time.timestamp()}"
        return cls(
            file, digest, camera, time, track, hashlib.sha256(digest + source.encode()).digest()
        )


@dataclass(frozen=True)
class Crop:
    crop_id: int
    batch: str
    file: str
    site: str
    camera: str
    captured_at: datetime | None
    track: str | None
    identity: str | None


_CROPS = select(
    crops.c.id,
    batches.c.name,
    crops.c.file,
    sites.c.name,
    cameras.c.name,
    crops.c.captured_at,
    tracks.c.name,
    identities.c.name,
).select_from(
    crops.join(batches)
    .join(sites)
    .join(cameras, cameras.c.id == crops.c.camera_id)
    .outerjoin(tracks, tracks.c.id == crops.c.track_id)
    .outerjoin(labels, labels.c.id == CURRENT)
    .outerjoin(identities, identities.c.id == labels.c.identity_id)
)
_CROPS_BY_ID = _CROPS.where(crops.c.id.in_(bindparam("ids")))


def not_found(crop_id: int) -> NotFoundError:
    return NotFoundError(f"There is no crop {crop_id}. GET /crops lists those there are.")


def with_fingerprints(
    connection: Connection, fingerprints: Collection[bytes]
) -> tuple[dict[bytes, int], dict[bytes, int]]:
    """The ids of those whose images are whole, and of those whose images are damaged."""
    query = select(crops.c.fingerprint, crops.c.id, crops.c.damaged)
    rows = connection.execute(query.where(crops.c.fingerprint.in_(fingerprints))).all()
    return {key: i for key, i, bad in rows if not bad}, {key: i for key, i, bad in rows if bad}


def add(
    connection: Connection, batch: Batch, new: Sequence[tuple[NewCrop, Place]]
) -> dict[bytes, int]:
    """Add crops that are not duplicates, and give their ids by fingerprint."""
    senders = dict.fromkeys(crop.camera for crop, _ in new)
    camera_ids = {name: find_or_add(connection, batch.site_id, name) for name in senders}
    arrived, sightings = now(), [seen for crop, _ in new if (seen := crop.sighting)]
    track_ids = tracking.find_or_add(connection, batch.id, camera_ids, sightings, arrived)
    rows = [
        {
            "created_at": arrived,
            "batch_id": batch.id,
            "camera_id": camera_ids[crop.camera],
            "track_id": track_ids[seen] if (seen := crop.sighting) else None,
            "file": crop.file,
            "captured_at": crop.captured_at,
            "digest": crop.digest,
            "fingerprint": crop.fingerprint,
            "blob": place.blob,
            "start": place.start,
            "size": place.size,
            "damaged": False,
        }
        for crop, place in new
    ]
    newest = connection.scalar(select(func.max(crops.c.id))) or 0
    if rows:
        connection.execute(insert(crops), rows)
    return dict(
        connection.execute(select(crops.c.fingerprint, crops.c.id).where(crops.c.id > newest)).all()
    )


def add_filenames(connection: Connection, batch: Batch, named: set[tuple[int, str]]) -> None:
    """Record (crop id, file) pairs as names within a batch."""
    known = select(filenames.c.crop_id, filenames.c.file).where(
        filenames.c.batch_id == batch.id, filenames.c.crop_id.in_({crop_id for crop_id, _ in named})
    )
    rows = [
        {"crop_id": crop_id, "batch_id": batch.id, "file": file, "base": names.base(file)}
        for crop_id, file in named - {tuple(row) for row in connection.execute(known)}
    ]
    if rows:
        connection.execute(insert(filenames), rows)


def describe(connection: Connection, crop_ids: Sequence[int]) -> dict[int, Crop]:
    """Those of the crops that still exist."""
    query = scope.by_site(connection, _CROPS_BY_ID, batches.c.site_id)
    return {row[0]: Crop(*row) for row in connection.execute(query, {"ids": crop_ids}).all()}


def page(connection: Connection, *, batch_id: int | None, after: int, limit: int) -> list[Crop]:
    query = scope.by_site(connection, _CROPS, batches.c.site_id)
    query = query.where(crops.c.id > after).order_by(crops.c.id).limit(limit)
    if batch_id is not None:
        query = query.where(crops.c.batch_id == batch_id)
    return [Crop(*row) for row in connection.execute(query)]


def unlabelled(connection: Connection, batch_id: int | None, limit: int) -> list[Crop]:
    """The first crop of each track that has no identity, newest first."""
    other = crops.alias("other")
    earlier = exists().where(other.c.track_id == crops.c.track_id, other.c.id < crops.c.id)
    query = scope.by_site(connection, _CROPS, batches.c.site_id)
    query = query.where(identities.c.id.is_(None), ~earlier).order_by(crops.c.id.desc())
    if batch_id is not None:
        query = query.where(crops.c.batch_id == batch_id)
    return [Crop(*row) for row in connection.execute(query.limit(limit))]


def removed_between(connection: Connection, after: int, through: int) -> Sequence[int]:
    query = select(tombstones.c.crop_id).where(tombstones.c.change.between(after + 1, through))
    return connection.scalars(query).all()


def counts(connection: Connection) -> dict[str, int]:
    def count(rows: FromClause) -> Select[int]:
        return select(func.count()).select_from(rows)

    limited = scope.own_sites(connection) is not None
    queries = {
        "sites": scope.by_site(connection, count(sites), sites.c.id),
        **{
            t.name: scope.by_site(connection, count(t), t.c.site_id)
            for t in (cameras, batches, identities)
        },
        **{
            t.name: scope.by_site(
                connection, count(t.join(batches) if limited else t), batches.c.site_id
            )
            for t in (crops, tracks)
        },
        "labels": scope.by_crop(connection, count(labels), labels.c.crop_id),
        "searchable": scope.by_site(
            connection, count(crops.join(batches)).where(SEARCHABLE), batches.c.site_id
        ),
    }
    return {name: connection.execute(query).scalar_one() for name, query in queries.items()}
