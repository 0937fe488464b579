"""Holds, which keep crops from expiring and from being erased until a set time.

The caller says what time it is, since the wall clock may be wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import batched

from sqlalchemy import ColumnElement, Connection, RowMapping, delete, exists, func, insert, select

from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.catalog.tables import crops, hold_crops, holds
from spred_reid.common.errors import NotFoundError


@dataclass(frozen=True)
class Hold:
    id: int
    created_at: datetime
    case: str
    reason: str
    author: str
    expires_at: datetime
    crops: int


def add(connection: Connection, crop_ids: Sequence[int], **values: object) -> int:
    # Holds that have ended are left in place, since a clock that is wrong may only make it seem so.
    hold_id: int = connection.execute(insert(holds).returning(holds.c.id), values).scalar_one()
    connection.execute(insert(hold_crops), [{"hold_id": hold_id, "crop_id": i} for i in crop_ids])
    return hold_id


def every(connection: Connection) -> Sequence[RowMapping]:
    """Return the row of each hold that has not been lifted, whether or not it has ended."""
    return connection.execute(select(holds).order_by(holds.c.id)).mappings().all()


def crops_of(connection: Connection, hold_id: int) -> Sequence[int]:
    return connection.scalars(select(hold_crops.c.crop_id).filter_by(hold_id=hold_id)).all()


def in_force(connection: Connection, at: datetime) -> list[Hold]:
    size = select(func.count()).where(hold_crops.c.hold_id == holds.c.id).scalar_subquery()
    query = select(holds, size).where(_in_force(at)).order_by(holds.c.id)
    return [Hold(*row) for row in connection.execute(query)]


def on(connection: Connection, crop_ids: Sequence[int], at: datetime) -> list[int]:
    """Return the holds in force on any of those crops."""
    query = select(holds.c.id).join(hold_crops).where(_in_force(at)).distinct()
    found = (
        connection.scalars(query.where(hold_crops.c.crop_id.in_(part)))
        for part in batched(crop_ids, PER_STATEMENT)
    )
    return sorted({hold_id for some in found for hold_id in some})


def lift(connection: Connection, hold_id: int) -> None:
    if not connection.execute(delete(holds).where(holds.c.id == hold_id)).rowcount:
        raise NotFoundError(f"There is no hold {hold_id}. `spred-reid holds list` shows them.")


def held(at: datetime) -> ColumnElement[bool]:
    """Return whether a crop is under a hold in force, for a query of crops."""
    return exists().where(
        hold_crops.c.crop_id == crops.c.id, hold_crops.c.hold_id == holds.c.id, _in_force(at)
    )


def without(connection: Connection, crop_ids: Sequence[int], at: datetime) -> Sequence[int]:
    """Return those of a chunk of crops that exist and are not held."""
    return connection.scalars(select(crops.c.id).where(crops.c.id.in_(crop_ids), ~held(at))).all()


def _in_force(at: datetime) -> ColumnElement[bool]:
    return holds.c.expires_at > at
