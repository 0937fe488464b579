"""The events that a webhook must be told of. Each is retried until it has been delivered."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, insert, select, update

from spred_reid.catalog.tables import events
from spred_reid.common.times import now

RETRIES = [timedelta(minutes=minutes) for minutes in (0.5, 2, 10, 30, 120, 360, 720)]
_NEVER_PLANNED = 2 * max(RETRIES)  # Only a clock that was ahead puts an event off for this long.


@dataclass(frozen=True)
class Event:
    name: str
    """It is the same whenever and wherever the event is noticed, so the event is sent once."""
    type: str
    data: dict[str, Any]
    attempts: int
    created_at: datetime


def unknown(connection: Connection, noticed: Mapping[str, object]) -> set[str]:
    known = connection.scalars(select(events.c.name).where(events.c.name.in_(noticed)))
    return noticed.keys() - set(known)


def add(connection: Connection, noticed: Mapping[str, tuple[str, dict[str, Any]]]) -> None:
    """Store the events that are new. `noticed` maps each name to a type and data."""
    for name in sorted(unknown(connection, noticed)):
        kind, data = noticed[name]
        connection.execute(insert(events).values(name=name, type=kind, data=data, due_at=now()))


def next_due(connection: Connection) -> Event | None:
    query = select(*(events.c[field.name] for field in fields(Event)))
    due = (events.c.due_at <= now()) | (events.c.due_at > now() + _NEVER_PLANNED)
    query = query.where(due).order_by(events.c.id).limit(1)
    row = connection.execute(query).first()
    return Event(*row) if row else None


def attempt(connection: Connection) -> Event | None:
    """Take the next event that is due. Its retry is planned first, in case the sender dies."""
    if event := next_due(connection):
        later = now() + RETRIES[event.attempts] if event.attempts < len(RETRIES) else None
        query = update(events).where(events.c.name == event.name)
        connection.execute(query.values(attempts=event.attempts + 1, due_at=later))
    return event


def mark_sent(connection: Connection, event: Event) -> None:
    connection.execute(update(events).where(events.c.name == event.name).values(due_at=None))
