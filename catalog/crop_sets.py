"""The sets of crops that an erasure or a hold can name."""

from collections.abc import Sequence
from itertools import batched

from sqlalchemy import Connection, select

from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.catalog.labels import CURRENT
from spred_reid.catalog.tables import (
    batches,
    cameras,
    crops,
    labels,
    sites,
    tracks,
)


def with_their_tracks(connection: Connection, crop_ids: Sequence[int]) -> set[int]:
    found = set(crop_ids)
    for chunk in batched(crop_ids, PER_STATEMENT):
        theirs = select(crops.c.track_id).where(crops.c.id.in_(chunk)).correlate(None)
        found.update(connection.scalars(select(crops.c.id).where(crops.c.track_id.in_(theirs))))
    return found


def copies(connection: Connection, crop_ids: Sequence[int]) -> set[int]:
    """Other crops with the very same bytes, from another camera or time."""
    found: set[int] = set()
    for chunk in batched(crop_ids, PER_STATEMENT):
        digests = select(crops.c.digest).where(crops.c.id.in_(chunk)).correlate(None)
        found.update(connection.scalars(select(crops.c.id).where(crops.c.digest.in_(digests))))
    return found.difference(crop_ids)


def of_identity(connection: Connection, identity_id: int) -> set[int]:
    query = select(crops.c.id).join(labels, labels.c.crop_id == crops.c.id)
    labelled = query.where(labels.c.identity_id == identity_id, labels.c.id == CURRENT)
    return with_their_tracks(connection, connection.scalars(labelled).all())


def of_batch(connection: Connection, batch_id: int) -> set[int]:
    return set(connection.scalars(select(crops.c.id).where(crops.c.batch_id == batch_id)))


def tracks_named(
    connection: Connection, name: str, site: str | None, batch: str | None, camera: str | None
) -> dict[tuple[str, str], list[int]]:
    """The crops of each track of that name, by its batch and camera."""
    query = (
        select(batches.c.name, cameras.c.name, crops.c.id)
        .select_from(tracks.join(batches).join(sites))
        .join(cameras, cameras.c.id == tracks.c.camera_id)
        .join(crops, crops.c.track_id == tracks.c.id)
    )
    wanted = ((tracks, name), (sites, site), (batches, batch), (cameras, camera))
    found: dict[tuple[str, str], list[int]] = {}
    for its_batch, its_camera, crop_id in connection.execute(
        query.where(*(table.c.name == value for table, value in wanted if value))
    ):
        found.setdefault((its_batch, its_camera), []).append(crop_id)
    return found
