"""Where images lie. Those that arrive together share one blob, a pack, which never changes.

So a thousand crops cost one write and one sync. Deleting an image means writing its pack anew.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from spred_reid.catalog.blobs import Blobs
from spred_reid.catalog.database import chunks
from spred_reid.catalog.tables import crops, stale_blobs

MAX_BYTES = 8 * 2**20
"""A pack is closed once it holds this much."""


class Place(NamedTuple):
    blob: str
    start: int
    size: int


_PLACES = select(crops.c.id, crops.c.blob, crops.c.start, crops.c.size)


def write(blobs: Blobs, images: Sequence[bytes]) -> list[Place]:
    if not images:
        return []
    key, sizes = blobs.add("crops", b"".join(images)), list(map(len, images))
    return [
        Place(key, end - size, size) for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]


def read(blobs: Blobs, places: Mapping[int, Place]) -> dict[int, bytes]:
    """Of those whose pack is there, in the order given."""
    packs: dict[str, dict[int, tuple[int, int]]] = {}
    for crop_id, (key, start, size) in places.items():
        packs.setdefault(key, {})[crop_id] = start, size
    parts = blobs.each(lambda key: blobs.get_parts(key, packs[key].values()), packs)
    found = {
        crop_id: data
        for spans, images in zip(packs.values(), parts, strict=True)
        for crop_id, data in zip(spans, images, strict=False)
    }
    return {crop_id: found[crop_id] for crop_id in places if crop_id in found}


def locate(connection: Connection, crop_ids: Sequence[int]) -> dict[int, Place]:
    """Those of the crops that still exist."""
    return {
        crop_id: Place(*place)
        for chunk in chunks(crop_ids)
        for crop_id, *place in connection.execute(_PLACES.where(crops.c.id.in_(chunk)))
    }


def contents(connection: Connection, key: str) -> dict[int, Place]:
    rows = connection.execute(_PLACES.where(crops.c.blob == key).order_by(crops.c.id))
    return {crop_id: Place(*place) for crop_id, *place in rows}


def relocate(connection: Connection, places: Mapping[int, Place]) -> None:
    rows = [{"moved": crop_id, **place._asdict()} for crop_id, place in places.items()]
    if rows:
        connection.execute(update(crops).where(crops.c.id == bindparam("moved")), rows)


def mark_stale(connection: Connection, keys: Collection[str]) -> None:
    """Note that blobs hold bytes which no row refers to."""
    known = connection.scalars(select(stale_blobs.c.blob).where(stale_blobs.c.blob.in_(keys)))
    if new := set(keys) - set(known):
        connection.execute(insert(stale_blobs), [{"blob": key} for key in new])


def stale(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(stale_blobs.c.blob)).all()


def forget(connection: Connection, key: str) -> None:
    connection.execute(delete(stale_blobs).where(stale_blobs.c.blob == key))
