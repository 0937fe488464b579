"""The tracks that crops belong to. A crop that has none counts as a track of its own."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, func, select

from spred_reid.catalog import scope
from spred_reid.catalog.tables import batches, crops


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


def track_key(table: FromClause) -> ColumnElement[int]:
    return func.coalesce(table.c.track_id, -table.c.id)


def places(connection: Connection, crop_ids: Collection[int]) -> dict[int, Place]:
    """Of those crops that exist."""
    query = select(crops.c.id, batches.c.site_id, track_key(crops)).join(batches)
    query = scope.by_site(connection, query, batches.c.site_id)
    rows = connection.execute(query.where(crops.c.id.in_(crop_ids)))
    return {crop_id: Place(site_id, track_key) for crop_id, site_id, track_key in rows}
