"""Which crops are past their retention time."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, select

from spred_reid.catalog import holds
from spred_reid.catalog.tables import (
    crops,
)


def expired(connection: Connection, cutoff: datetime, *, after: int, limit: int) -> Sequence[int]:
    """Captured before the cutoff and not held. Arrival counts too, for a missing or wild time."""
    old = (crops.c.captured_at < cutoff) | (crops.c.created_at < cutoff)
    query = select(crops.c.id).where(crops.c.id > after, old, ~holds.HELD).order_by(crops.c.id)
    return connection.scalars(query.limit(limit)).all()
