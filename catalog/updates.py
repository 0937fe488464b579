"""Runs of the update job. The one in state `running` holds the lease, so only it may work."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from itertools import batched
from typing import Any, Literal

from sqlalchemy import Connection, delete, insert, select, update

from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.catalog.tables import MAX_ID, crops, scratch_crops, updates
from spred_reid.common.errors import ConflictError, NotFoundError
from spred_reid.common.times import now

State = Literal["queued", "running", "done", "failed", "cancelled"]
Outcome = Literal["promoted", "rejected", "unproven", "skipped"]
LEASE = timedelta(seconds=60)
"""An update that has shown no sign of life for this long is taken for dead."""
CLOCK_SKEW = timedelta(minutes=10)
"""A time that lies further ahead than this was written by a clock that was wrong."""

_ACTIVE = updates.c.state.in_(["queued", "running"])


@dataclass(frozen=True)
class Update:
    id: int
    state: State
    options: dict[str, Any]
    created_at: datetime
    scheduled_for: datetime | None
    heartbeat_at: datetime | None
    cancelling: bool
    finished_at: datetime | None
    progress: float
    task: str | None
    log: str
    outcome: Outcome | None
    release_id: int | None
    reason: str | None

    @property
    def abandoned(self) -> bool:
        """Whether its process has died, although it is not yet marked as failed."""
        earliest, latest = _signs_of_life()
        beat = self.heartbeat_at
        return not self.finished_at and beat is not None and not earliest <= beat <= latest


_UPDATES = select(*(updates.c[field.name] for field in fields(Update)))


def latest(connection: Connection, **values: object) -> Update | None:
    query = _UPDATES.filter_by(**values).order_by(updates.c.id.desc()).limit(1)
    row = connection.execute(query).first()
    return Update(*row) if row else None


def page(connection: Connection, *, before: int | None, limit: int) -> list[Update]:
    """Return updates, newest first."""
    query = _UPDATES.where(updates.c.id < (before or MAX_ID)).order_by(updates.c.id.desc())
    return [Update(*row) for row in connection.execute(query.limit(limit))]


def get(connection: Connection, update_id: int) -> Update:
    if found := latest(connection, id=update_id):
        return found
    raise NotFoundError(f"There is no update {update_id}. GET /status shows the last one.")


def expire(connection: Connection) -> None:
    """Fail the updates whose process has died."""
    reason = "Its process stopped. The live release is as it was; run it again to resume."
    query = update(updates).where(_ACTIVE, ~updates.c.heartbeat_at.between(*_signs_of_life()))
    connection.execute(query.values(state="failed", reason=reason, finished_at=now(), task=None))


def enqueue(
    connection: Connection,
    options: dict[str, Any],
    scheduled_for: datetime | None,
    *,
    claimed: bool,
) -> int:
    """Queue an update. Only one may wait, and only one is made for a scheduled time."""
    expire(connection)
    if scheduled_for and (twin := latest(connection, scheduled_for=scheduled_for)):
        raise ConflictError(f"Update {twin.id} was already started for {scheduled_for}.")
    if waiting := latest(connection, state="queued"):
        raise ConflictError(f"Update {waiting.id} is already waiting to run. Let it start first.")
    query = insert(updates).values(
        state="queued",
        options=options,
        scheduled_for=scheduled_for,
        heartbeat_at=now() if claimed else None,
    )
    return int(connection.execute(query.returning(updates.c.id)).scalar_one())


def unschedule(connection: Connection, update_id: int) -> None:
    """Free an update's scheduled time, so that another update can be started for it."""
    connection.execute(update(updates).filter_by(id=update_id).values(scheduled_for=None))


def unclaimed(connection: Connection) -> Update | None:
    return latest(connection, state="queued", heartbeat_at=None)


def claim(connection: Connection) -> int | None:
    """Take the update that is waiting for a worker, if there still is one, and return its id."""
    if waiting := unclaimed(connection):
        touch(connection, waiting.id)
    return waiting.id if waiting else None


def try_start(connection: Connection, update_id: int) -> bool:
    """Take the lease, unless another update holds it."""
    expire(connection)
    if latest(connection, state="running"):
        return False
    touch(connection, update_id, state="running")
    return True


def cancel(connection: Connection, update_id: int | None) -> int:
    """Ask an update, by default the running one, to stop. Its process sees the flag and ends it."""
    expire(connection)
    found = get(connection, update_id) if update_id else latest(connection, state="running")
    if found is None or found.finished_at:
        cause = f"Update {found.id} is already {found.state}" if found else "No update is running"
        raise ConflictError(f"{cause}, so there is nothing to cancel.")
    query = update(updates).where(updates.c.id == found.id).values(cancelling=True)
    if found.heartbeat_at is None:  # No process has taken it, so none would see the flag.
        query = query.values(state="cancelled", finished_at=now())
    connection.execute(query)
    return found.id


def stop_running(connection: Connection, cause: str | None = None) -> None:
    """Ask the running update, if there is one, to stop. It reports `cause` when it does."""
    query = update(updates).filter_by(state="running")
    connection.execute(query.values(cancelling=True, reason=cause))


def was_cancelled(connection: Connection, builder_id: int, release_id: int) -> bool:
    """Return whether the update that built a release, or one that resumed it, was told to stop."""
    query = _UPDATES.where(
        (updates.c.id == builder_id) | (updates.c.release_id == release_id),
        updates.c.cancelling | (updates.c.state == "cancelled"),
    )
    return connection.execute(query).first() is not None


def is_running(connection: Connection) -> bool:
    running = latest(connection, state="running")
    return running is not None and not running.abandoned


def any_active(connection: Connection) -> bool:
    """Return whether an update is running or waiting to."""
    return any(not Update(*row).abandoned for row in connection.execute(_UPDATES.where(_ACTIVE)))


def end_all(connection: Connection) -> None:
    """Fail every unfinished update. After a restore, their processes and files are gone."""
    connection.execute(update(updates).where(_ACTIVE).values(heartbeat_at=now() - 2 * LEASE))
    expire(connection)
    note_scratch(connection, ())


def note_scratch(connection: Connection, crop_ids: Sequence[int]) -> None:
    """Record which crops the scratch folder holds copies of."""
    connection.execute(delete(scratch_crops))
    for chunk in batched(crop_ids, PER_STATEMENT):
        present = select(crops.c.id).where(crops.c.id.in_(chunk))
        connection.execute(insert(scratch_crops).from_select(["crop_id"], present))


def has_scratch(connection: Connection) -> bool:
    return connection.execute(select(scratch_crops).limit(1)).first() is not None


def invalidate_scratch(connection: Connection) -> None:
    """Have the scratch folder removed, and the update that is using it stopped."""
    stop_running(connection)
    note_scratch(connection, ())


def touch(connection: Connection, update_id: int, *, note: str = "", **values: object) -> None:
    """Renew the lease and record values. Raise ConflictError if the update has lapsed or ended."""
    query = update(updates).where(updates.c.id == update_id, _ACTIVE)
    query = query.values(heartbeat_at=now(), log=updates.c.log + note, **values)
    if not connection.execute(query).rowcount:
        raise ConflictError(f"Update {update_id} was silent too long and has lapsed. Run it again.")


def _signs_of_life() -> tuple[datetime, datetime]:
    """Return the span in which a living update's last heartbeat lies."""
    return now() - LEASE, now() + CLOCK_SKEW
