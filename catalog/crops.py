"""Adding, describing and deleting crops."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from spred_reid.catalog import names
from spred_reid.catalog.batches import SEARCHABLE, Batch
from spred_reid.catalog.database import chunks, ensure, read_head
from spred_reid.catalog.errors import NotFoundError
from spred_reid.catalog.labels import STANDING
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


@dataclass(frozen=True)
class NewCrop:
    file: str
    digest: bytes
    camera: str
    captured_at: datetime | None
    track: str | None

    def fingerprint(self, camera_id: int) -> bytes:
        """Equal for duplicates: the same bytes from the same camera with the same time."""
        source = [camera_id, self.captured_at and self.captured_at.timestamp()]
        return hashlib.sha256(self.digest + json.dumps(source).encode()).digest()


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
    .outerjoin(labels, labels.c.id == STANDING)
    .outerjoin(identities, identities.c.id == labels.c.identity_id)
)
_CROPS_BY_ID = _CROPS.where(crops.c.id.in_(bindparam("ids")))


def not_found(crop_id: int) -> NotFoundError:
    return NotFoundError(f"There is no crop {crop_id}. GET /crops lists those there are.")


def with_fingerprints(connection: Connection, fingerprints: Collection[bytes]) -> dict[bytes, int]:
    query = select(crops.c.fingerprint, crops.c.id).where(crops.c.fingerprint.in_(fingerprints))
    return dict(connection.execute(query).all())


def add(
    connection: Connection,
    batch: Batch,
    stored: Sequence[tuple[NewCrop, str]],
    camera_ids: Mapping[str, int],
) -> None:
    """Add crops that are not duplicates, each with the key of its blob."""

    @cache
    def track_id(camera: str, track: str) -> int:
        return ensure(
            connection, tracks, batch_id=batch.id, camera_id=camera_ids[camera], name=track
        )

    rows = [
        {
            "batch_id": batch.id,
            "camera_id": camera_ids[crop.camera],
            "track_id": track_id(crop.camera, crop.track) if crop.track else None,
            "file": crop.file,
            "captured_at": crop.captured_at,
            "blob": blob,
            "digest": crop.digest,
            "fingerprint": crop.fingerprint(camera_ids[crop.camera]),
        }
        for crop, blob in stored
    ]
    if rows:
        connection.execute(insert(crops), rows)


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
    return {row[0]: Crop(*row) for row in connection.execute(_CROPS_BY_ID, {"ids": crop_ids}).all()}


def page(connection: Connection, *, batch_id: int | None, after: int, limit: int) -> list[Crop]:
    query = _CROPS.where(crops.c.id > after).order_by(crops.c.id).limit(limit)
    if batch_id is not None:
        query = query.where(crops.c.batch_id == batch_id)
    return [Crop(*row) for row in connection.execute(query)]


def blob_keys(connection: Connection, crop_ids: Sequence[int]) -> dict[int, str]:
    """For those of the crops that still exist."""
    query = select(crops.c.id, crops.c.blob)
    return {
        crop_id: blob
        for chunk in chunks(crop_ids)
        for crop_id, blob in connection.execute(query.where(crops.c.id.in_(chunk)))
    }


def remove(connection: Connection, crop_id: int) -> None:
    """Delete a crop with its labels and vectors, and queue its image for deletion."""
    blob = connection.scalar(delete(crops).where(crops.c.id == crop_id).returning(crops.c.blob))
    if blob is None:
        raise not_found(crop_id)
    change = read_head(connection).change
    connection.execute(insert(tombstones).values(crop_id=crop_id, change=change, blob=blob))


def doomed_blobs(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(tombstones.c.blob).where(tombstones.c.blob > "")).all()


def forget_blob(connection: Connection, blob: str) -> None:
    connection.execute(update(tombstones).where(tombstones.c.blob == blob).values(blob=None))


def removed_between(connection: Connection, after: int, through: int) -> Sequence[int]:
    query = select(tombstones.c.crop_id).where(tombstones.c.change.between(after + 1, through))
    return connection.scalars(query).all()


def counts(connection: Connection) -> dict[str, int]:
    tables = (sites, cameras, batches, crops, tracks, identities, labels)
    queries = {table.name: select(func.count()).select_from(table) for table in tables}
    queries["searchable"] = select(func.count()).select_from(crops.join(batches)).where(SEARCHABLE)
    return {name: connection.execute(query).scalar_one() for name, query in queries.items()}
