"""Queries about cameras: their names, and what each has sent."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches

from sqlalchemy import Connection, func, insert, select, update

from spred_reid.catalog import scope
from spred_reid.catalog.tables import cameras, crops, sites
from spred_reid.common.errors import ConflictError, NotFoundError
from spred_reid.common.names import alike


@dataclass(frozen=True)
class Camera:
    id: int
    site: str
    name: str
    sends_as: str
    """The name it first came under, which uploads may go on using."""
    disabled: bool
    last_seen: datetime | None
    """When its newest crop arrived."""


_ITS = crops.c.camera_id == cameras.c.id
_NAMES = select(cameras.c.id, sites.c.name, cameras.c.name, cameras.c.sends_as).join(sites)
_CAMERAS = _NAMES.add_columns(
    cameras.c.disabled, select(func.max(crops.c.created_at)).where(_ITS).scalar_subquery()
).order_by(sites.c.name, cameras.c.name)


def every(connection: Connection) -> list[Camera]:
    return [
        Camera(*row)
        for row in connection.execute(scope.by_site(connection, _CAMERAS, cameras.c.site_id))
    ]


def ids_by_site(connection: Connection) -> dict[str, list[int]]:
    """Of every site, whoever is asking."""
    found: dict[str, list[int]] = {}
    for camera_id, site, *_ in connection.execute(_NAMES.order_by(cameras.c.id)):
        found.setdefault(site, []).append(camera_id)
    return found


def get(connection: Connection, camera_id: int) -> Camera:
    if row := connection.execute(_CAMERAS.where(cameras.c.id == camera_id)).first():
        return Camera(*row)
    raise NotFoundError(f"There is no camera {camera_id}. GET /cameras lists those there are.")


def matching(
    connection: Connection, site_names: Collection[str], names: Collection[str]
) -> list[int]:
    """Return the ids of the cameras with those sites and names. An empty collection means any."""
    rows = connection.execute(scope.by_site(connection, _NAMES, cameras.c.site_id))
    called = {
        camera_id: set(map(str.casefold, own))
        for camera_id, site, *own in rows
        if not site_names or site in site_names
    }
    known = set[str]().union(*called.values())
    wanted = {found for name in names for found in alike(name.casefold(), known)}
    return [camera_id for camera_id, own in called.items() if not names or wanted & own]


def named(connection: Connection, site_names: Collection[str], names: Collection[str]) -> list[int]:
    """Return what `matching` does, but refuse a name that would select nothing.

    The sites that the caller may not see count as unknown, so a refusal tells nothing about them.
    """
    visible = connection.scalars(scope.by_site(connection, select(sites.c.name), sites.c.id)).all()
    for site in site_names:
        if site not in visible:
            raise _unknown(f"site {site!r}", site, visible)
    query = _NAMES.where(sites.c.name.in_(site_names or visible))
    known = {n.casefold(): n for _, _, *own in connection.execute(query) for n in own}
    for name in names:
        if not alike(name.casefold(), known):
            where = f" at {' or '.join(map(repr, site_names))}" if site_names else ""
            raise _unknown(f"camera {name!r}{where}", name, known.values())
    return matching(connection, site_names, names)


def _unknown(what: str, name: str, known: Collection[str]) -> NotFoundError:
    folded = {other.casefold(): other for other in known}
    nearest = get_close_matches(name.casefold(), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return NotFoundError(f"There is no {what}.{hint} GET /cameras lists those there are.")


def crop_ids(
    connection: Connection,
    camera_ids: Collection[int],
    *,
    batch_id: int | None,
    after: int,
    limit: int,
) -> Sequence[int]:
    """Return one page of the ids of those cameras' crops, in order."""
    query = select(crops.c.id).where(crops.c.camera_id.in_(camera_ids), crops.c.id > after)
    if batch_id is not None:
        query = query.where(crops.c.batch_id == batch_id)
    return connection.scalars(query.order_by(crops.c.id).limit(limit)).all()


def by_any_name(connection: Connection, site: str) -> dict[str, Camera]:
    """Return a site's cameras under each of their names, case-folded so that `Hall` is `hall`."""
    found = [Camera(*row) for row in connection.execute(_CAMERAS.where(sites.c.name == site))]
    return {name.casefold(): camera for camera in found for name in (camera.name, camera.sends_as)}


def find_or_add(connection: Connection, site_id: int, name: str) -> int:
    called = (cameras.c.name == name) | (cameras.c.sends_as == name)
    found = connection.scalar(select(cameras.c.id).where(cameras.c.site_id == site_id, called))
    new = insert(cameras).values(site_id=site_id, name=name, sends_as=name)
    return int(found or connection.execute(new.returning(cameras.c.id)).scalar_one())


def volumes(connection: Connection, since: datetime | None = None) -> dict[int, int]:
    """Count each camera's crops, or only those that have arrived since a time."""
    count = select(func.count()).where(_ITS, *([crops.c.created_at >= since] if since else []))
    return dict(connection.execute(select(cameras.c.id, count.scalar_subquery())).all())


def rename(connection: Connection, camera: Camera, name: str) -> None:
    if set(matching(connection, [camera.site], [name])) - {camera.id}:
        raise ConflictError(f"Another camera at {camera.site} goes by {name!r}. Choose another.")
    connection.execute(update(cameras).where(cameras.c.id == camera.id).values(name=name))


def disable(connection: Connection, camera: Camera, *, disabled: bool) -> None:
    connection.execute(update(cameras).where(cameras.c.id == camera.id).values(disabled=disabled))
