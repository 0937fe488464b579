"""Where images lie. Those that arrive together share one blob, a pack, which never changes.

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
    """Those that are there and whole, in the order given."""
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


def locate(connection: Connection, crop_ids: Sequence[int]) -> dict[int, Stored]:
    """Those of the crops that still exist."""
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
    if not damaged:  # they may lack vectors
        connection.execute(update(releases).values(embedded_through=0))


def referenced(connection: Connection) -> set[str]:
    """Every blob that a crop or a release needs."""
    records = (
        file for files in connection.scalars(select(releases.c.files)) for file in files.values()
    )
    return {
        *connection.scalars(select(crops.c.blob).distinct()),
        *(file["blob"] for file in records),
    }


def reserve(connection: Connection, key: str) -> None:
    connection.execute(insert(stale_blobs).values(blob=key, reserved_at=now()))


def claim(connection: Connection, places: Sequence[Place], *, whole: bool) -> bool:
    """Put a reserved pack to use; unless `whole`, it needs sweeping. False if it was condemned."""
    if not places:
        return True
    reserved = (stale_blobs.c.blob == places[0].blob) & ~_UNRESERVED
    kept = bool(connection.execute(delete(stale_blobs).where(reserved)).rowcount)
    if not (kept and whole):
        mark_stale(connection, [places[0].blob])
    return kept


def abandon(connection: Connection, before: datetime) -> None:
    """Give up on packs reserved before then. A writer that is still at one starts again."""
    query = update(stale_blobs).where(stale_blobs.c.reserved_at <= before)
    connection.execute(query.values(reserved_at=None))


def mark_stale(connection: Connection, keys: Collection[str]) -> None:
    """Note that blobs hold bytes which no row refers to."""
    for chunk in batched(keys, PER_STATEMENT):
        known = connection.scalars(select(stale_blobs.c.blob).where(stale_blobs.c.blob.in_(chunk)))
        if new := set(chunk) - set(known):
            connection.execute(insert(stale_blobs), [{"blob": key} for key in new])


def stale(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(stale_blobs.c.blob).where(_UNRESERVED)).all()


def forget(connection: Connection, key: str) -> None:
    connection.execute(delete(stale_blobs).where(stale_blobs.c.blob == key))
