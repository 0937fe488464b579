"""Where images are stored. Those that arrive together share one blob, a pack, which never changes.

So a thousand crops cost one write and one sync. Deleting an image means writing its pack anew.
"""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import accumulate, batched
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from spred_reid.catalog import scope
from spred_reid.catalog.blobs import Blobs
from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.catalog.tables import crops, releases, stale_blobs
from spred_reid.common.times import now

MAX_BYTES = 8 * 2**20
"""A pack is closed once it holds this much."""


class Place(NamedTuple):
    blob: str
    start: int
    size: int


class Stored(NamedTuple):
    blob: str
    start: int
    size: int
    digest: bytes
    damaged: bool


_STORED = select(crops.c.id, *(crops.c[name] for name in Stored._fields))
_UNRESERVED = stale_blobs.c.reserved_at.is_(None)


def write(blobs: Blobs, key: str, images: Sequence[bytes]) -> list[Place]:
    blobs.put(key, b"".join(images))
    sizes = list(map(len, images))
    return [
        Place(key, end - size, size) for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]


def read(blobs: Blobs, stored: Mapping[int, Stored]) -> dict[int, bytes]:
    """Return the images that are present and pass their checksum, in the order given."""
    packs: dict[str, dict[int, tuple[int, int]]] = {}
    for crop_id, at in stored.items():
        packs.setdefault(at.blob, {})[crop_id] = at.start, at.size
    parts = blobs.each(lambda key: blobs.get_parts(key, packs[key].values()), packs)
    found = {
        crop_id: data
        for spans, images in zip(packs.values(), parts, strict=True)
        for crop_id, data in zip(spans, images, strict=True)
        if hashlib.sha256(data).digest() == stored[crop_id].digest
    }
    return {crop_id: found[crop_id] for crop_id in stored if crop_id in found}


def locate_by_digest(connection: Connection, digests: Collection[bytes]) -> list[Stored]:
    """Return every place that holds an image with one of these checksums."""
    parts = (
        connection.execute(_STORED.where(crops.c.digest.in_(chunk)))
        for chunk in batched(digests, PER_STATEMENT)
    )
    return [Stored(*row[1:]) for part in parts for row in part]


def whole_in(pack: bytes, at: Stored) -> bytes | None:
    """Return an image out of a pack's bytes if it passes its checksum."""
    image = pack[at.start : at.start + at.size]
    return image if hashlib.sha256(image).digest() == at.digest else None


def locate(connection: Connection, crop_ids: Sequence[int]) -> dict[int, Stored]:
    """Return where the image of each crop is stored, leaving out crops that no longer exist."""
    query = scope.by_crop(connection, _STORED, crops.c.id)
    parts = (
        connection.execute(query.where(crops.c.id.in_(chunk)))
        for chunk in batched(crop_ids, PER_STATEMENT)
    )
    return {row[0]: Stored(*row[1:]) for part in parts for row in part}


def contents(connection: Connection, key: str) -> dict[int, Stored]:
    rows = connection.execute(_STORED.where(crops.c.blob == key).order_by(crops.c.id))
    return {row[0]: Stored(*row[1:]) for row in rows}


def relocate(
    connection: Connection, places: Mapping[int, Place], source: str | None = None
) -> None:
    """Point crops at whole images; with `source`, only those that are still in that pack."""
    query = update(crops).where(crops.c.id == bindparam("moved"))
    if rows := [{"moved": i, "damaged": False, **place._asdict()} for i, place in places.items()]:
        connection.execute(query.where(crops.c.blob == source) if source else query, rows)


def every_crop(connection: Connection) -> Sequence[int]:
    return connection.scalars(select(crops.c.id).order_by(crops.c.id)).all()


def damaged(connection: Connection) -> Sequence[int]:
    return connection.scalars(select(crops.c.id).where(crops.c.damaged).order_by(crops.c.id)).all()


def mark_damaged(connection: Connection, crop_ids: Sequence[int], *, damaged: bool) -> None:
    for chunk in batched(crop_ids, PER_STATEMENT):
        connection.execute(update(crops).where(crops.c.id.in_(chunk)).values(damaged=damaged))
    if not damaged:  # These crops were passed over, so they may lack vectors.
        connection.execute(update(releases).values(embedded_through=0))


def referenced(connection: Connection) -> set[str]:
    """Return every blob that a crop or a release needs."""
    return {*connection.scalars(select(crops.c.blob).distinct()), *release_checksums(connection)}


def known(connection: Connection) -> set[str]:
    """Return every blob that is needed, being written, or waiting to be deleted."""
    return {*connection.scalars(select(stale_blobs.c.blob)), *referenced(connection)}


def release_checksums(connection: Connection) -> dict[str, str]:
    """Return the SHA-256, in hexadecimal, of each blob that a release needs."""
    every = connection.scalars(select(releases.c.files))
    return {file["blob"]: file["sha256"] for files in every for file in files.values()}


def reserve(connection: Connection, key: str) -> None:
    connection.execute(insert(stale_blobs).values(blob=key, reserved_at=now()))


def claim(connection: Connection, places: Sequence[Place], *, whole: bool) -> bool:
    """Put a reserved pack to use, and return False if it has been abandoned meanwhile.

    Unless the `whole` of it is needed, it is left for a sweep to write anew.
    """
    if not places:
        return True
    reserved = (stale_blobs.c.blob == places[0].blob) & ~_UNRESERVED
    kept = bool(connection.execute(delete(stale_blobs).where(reserved)).rowcount)
    if not (kept and whole):
        mark_stale(connection, [places[0].blob])
    return kept


def abandon(connection: Connection, before: datetime | None = None) -> None:
    """Give up on every reserved pack, or on the older ones. A writer that is alive starts again."""
    reserved = stale_blobs.c.reserved_at <= before if before else ~_UNRESERVED
    connection.execute(update(stale_blobs).where(reserved).values(reserved_at=None))


def mark_stale(connection: Connection, keys: Collection[str]) -> None:
    """Note that blobs hold bytes which no row refers to."""
    for chunk in batched(keys, PER_STATEMENT):
        noted = connection.scalars(select(stale_blobs.c.blob).where(stale_blobs.c.blob.in_(chunk)))
        if new := set(chunk) - set(noted):
            connection.execute(insert(stale_blobs), [{"blob": key} for key in new])


def stale(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(stale_blobs.c.blob).where(_UNRESERVED)).all()


def forget(connection: Connection, key: str) -> None:
    connection.execute(delete(stale_blobs).where(stale_blobs.c.blob == key))
