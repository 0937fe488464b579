"""The tracks that crops belong to. A crop that has none counts as a track of its own."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, func, insert, select

from spred_reid.catalog import scope
from spred_reid.catalog.passes import Pass, Passes, Sighting
from spred_reid.catalog.tables import batches, crops, tracks


def find_or_add(
    connection: Connection,
    batch_id: int,
    camera_ids: Mapping[str, int],
    sightings: Sequence[Sighting],
    arrived_at: datetime,
) -> dict[Sighting, int]:
    """Return the id of the track that each sighting continues or begins."""
    time, key = crops.c.captured_at, (tracks.c.camera_id, tracks.c.name, tracks.c.source)
    query = (
        select(*key, func.min(time), func.max(time), func.max(crops.c.created_at), tracks.c.id)
        .join_from(tracks, crops, crops.c.track_id == tracks.c.id)
        .where(
            tracks.c.batch_id == batch_id,
            tracks.c.camera_id.in_(camera_ids.values()),
            tracks.c.name.in_({sighting.track.name for sighting in sightings}),
            tracks.c.source.in_({sighting.track.source for sighting in sightings}),
        )
        .group_by(tracks.c.id)
        .order_by(tracks.c.id)
    )
    passes, cameras = Passes(), {camera_id: name for name, camera_id in camera_ids.items()}
    for camera_id, name, source, *span in connection.execute(query):
        passes[cameras[camera_id], name, source].append(Pass(*span))
    placed = passes.place(sightings, arrived_at)
    ids = {found: found.track_id for found in placed.values() if found.track_id}
    if new := {placed[s]: s for s in sightings if placed[s] not in ids}:
        rows = [
            {"camera_id": camera_ids[camera], "name": track.name, "source": track.source}
            for camera, track, _ in new.values()
        ]
        newest = connection.scalar(select(func.max(tracks.c.id))) or 0
        connection.execute(insert(tracks).values(batch_id=batch_id), rows)
        added = select(tracks.c.id).where(tracks.c.id > newest).order_by(tracks.c.id)
        ids |= zip(new, connection.scalars(added), strict=True)
    return {sighting: ids[found] for sighting, found in placed.items()}


class Frame(NamedTuple):
    crop_id: int
    file: str
    captured_at: datetime | None
    arrived_at: datetime


def joined_by_name_alone(connection: Connection) -> Iterator[tuple[str, list[Frame]]]:
    """Yield the name and the crops, as they arrived, of each track that has no source."""
    frame = (crops.c.id, crops.c.file, crops.c.captured_at, crops.c.created_at)
    query = select(tracks.c.id, tracks.c.name, *frame).where(tracks.c.source.is_(None))
    query = query.join_from(tracks, crops, crops.c.track_id == tracks.c.id)
    query = query.order_by(tracks.c.id, crops.c.id).execution_options(yield_per=5000)
    for (_, name), rows in groupby(connection.execute(query), lambda row: row[:2]):
        yield name, [Frame(*row[2:]) for row in rows]


@dataclass(frozen=True)
class Span:
    crops: int
    first_at: datetime | None
    last_at: datetime | None


def spans(connection: Connection, track_ids: Collection[int]) -> dict[int, Span]:
    time = crops.c.captured_at
    query = select(crops.c.track_id, func.count(), func.min(time), func.max(time))
    query = query.where(crops.c.track_id.in_(track_ids)).group_by(crops.c.track_id)
    return {row[0]: Span(*row[1:]) for row in connection.execute(query)}


def frames(connection: Connection, crop_id: int, most: int) -> list[int]:
    """A crop, then others spread along its track."""
    track_id = select(crops.c.track_id).where(crops.c.id == crop_id).scalar_subquery()
    query = select(crops.c.id).where(crops.c.track_id == track_id, crops.c.id != crop_id)
    others = connection.scalars(query.order_by(crops.c.captured_at, crops.c.id)).all()
    return [crop_id, *others[:: max(1, len(others) // (most - 1))][: most - 1]]


class Place(NamedTuple):
    site_id: int
    track_key: int
    camera_id: int
    captured_at: datetime | None


def track_key(table: FromClause) -> ColumnElement[int]:
    return func.coalesce(table.c.track_id, -table.c.id)


def places(connection: Connection, crop_ids: Collection[int]) -> dict[int, Place]:
    """Of those crops that exist."""
    query = select(
        crops.c.id, batches.c.site_id, track_key(crops), crops.c.camera_id, crops.c.captured_at
    ).join(batches)
    query = scope.by_site(connection, query, batches.c.site_id)
    rows = connection.execute(query.where(crops.c.id.in_(crop_ids)))
    return {row[0]: Place(*row[1:]) for row in rows}
