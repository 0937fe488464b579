"""The tracks that crops belong to. A crop that has none counts as a track of its own."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from spred_reid.catalog.tables import crops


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
