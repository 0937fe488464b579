"""Find the crops that are past retention, and the cameras whose times cast doubt on that."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, Select, delete, extract, insert, select

from spred_reid.catalog import holds, scope
from spred_reid.catalog.tables import cameras, crops, late_cameras, sites

# A camera that loses power often starts again years ago. Old footage is seldom this far overdue.
_OVERDUE = timedelta(days=365)
_EARLY = timedelta(days=1)  # more than a wrong time zone explains
_DELAY = extract("epoch", crops.c.created_at) - extract("epoch", crops.c.captured_at)


def expired(
    connection: Connection, at: datetime, retention: timedelta, *, after: int, limit: int
) -> Sequence[int]:
    """Return crops that are not held, and that arrived or were plausibly captured too long ago."""
    cutoff = at - retention
    old = (crops.c.created_at < cutoff) | ((crops.c.captured_at < cutoff) & ~_wild(retention))
    query = select(crops.c.id).where(crops.c.id > after, old, ~holds.held(at)).order_by(crops.c.id)
    return connection.scalars(query.limit(limit)).all()


def note_late(
    connection: Connection, crop_ids: Sequence[int], at: datetime, retention: timedelta
) -> None:
    """Remember the cameras of those crops in a chunk that were past retention when they arrived."""
    late = (crops.c.created_at >= at - retention) & (retention.total_seconds() < _DELAY)
    query = select(crops.c.camera_id).where(crops.c.id.in_(crop_ids), late).distinct()
    if found := connection.scalars(query).all():
        connection.execute(delete(late_cameras).where(late_cameras.c.camera_id.in_(found)))
        connection.execute(insert(late_cameras), [{"camera_id": i, "at": at} for i in found])


def late_since(connection: Connection, since: datetime) -> list[tuple[str, str]]:
    """Return the site and name of each camera that `note_late` has remembered since then."""
    query = _cameras(connection).join(late_cameras).where(late_cameras.c.at >= since)
    return [(site, camera) for site, camera in connection.execute(query)]


def wild_cameras(connection: Connection, retention: timedelta) -> list[tuple[str, str, datetime]]:
    """Return (site, camera, capture time) for each camera whose newest crop has a wild time."""
    own = crops.alias()
    newest = select(own.c.id).where(own.c.camera_id == cameras.c.id).correlate(cameras)
    newest = newest.order_by(own.c.created_at.desc(), own.c.id.desc()).limit(1)
    query = _cameras(connection).join(crops, crops.c.id == newest.scalar_subquery())
    rows = connection.execute(query.add_columns(crops.c.captured_at).where(_wild(retention)))
    return [(site, camera, captured) for site, camera, captured in rows]


def _wild(retention: timedelta) -> ColumnElement[bool]:
    return ~_DELAY.between(-_EARLY.total_seconds(), (retention + _OVERDUE).total_seconds())


def _cameras(connection: Connection) -> Select[str, str]:
    query = select(sites.c.name, cameras.c.name).join_from(cameras, sites)
    return scope.by_site(connection, query, sites.c.id).order_by(sites.c.name, cameras.c.name)
