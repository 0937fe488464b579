"""Batches, which are named groups of crops. A name is unique within its site."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, Connection, exists, func, or_, select

from spred_reid.catalog import scope
from spred_reid.catalog.database import ensure
from spred_reid.catalog.tables import batches, crops, rolled_back_crops, sites
from spred_reid.common import names
from spred_reid.common.errors import InvalidInputError, NotFoundError

Use = Literal["both", "train", "search"]
DEFAULT_SITE = "default"
SEARCHABLE = batches.c.use != "train"
ROLLED_BACK = (
    exists().where(rolled_back_crops.c.crop_id == crops.c.id).correlate_except(rolled_back_crops)
)
SET_ASIDE = batches.c.set_aside | ROLLED_BACK
# Not ~SET_ASIDE, because PostgreSQL makes an anti-join only of a NOT EXISTS that stands alone.
TRAINABLE = (batches.c.use != "search") & ~batches.c.set_aside & ~ROLLED_BACK
"""Whether a crop may train and gate, in a query that joins crops and batches."""

_BATCHES = select(
    batches.c.id,
    batches.c.name,
    batches.c.site_id,
    sites.c.name,
    batches.c.use,
    batches.c.set_aside,
).join(sites)


@dataclass(frozen=True)
class Batch:
    id: int
    name: str
    site_id: int
    site: str
    use: Use
    set_aside: bool
    """Whether an admin has set the whole batch aside."""


def get(connection: Connection, name: str, site: str | None = None) -> Batch:
    """Return the caller's batch of that name, at `site` if that is given.

    Two sites may use one name, so `SITE:NAME` is understood as well.
    """
    name = names.clean(name, "batch name")
    qualified = (
        (sites.c.name == name[:colon]) & (batches.c.name == name[colon + 1 :])
        for colon, letter in enumerate(name)
        if letter == ":"
    )
    found = _visible(connection, or_(batches.c.name == name, *qualified))
    match [batch for batch in found if site in {None, batch.site}]:
        case [batch]:
            return batch
        case []:
            where = f" at site {site!r}" if site else ""
            raise NotFoundError(
                f"There is no batch {name!r}{where}. `spred-reid batches list` shows them."
            )
        case several:
            choices = " or ".join(repr(f"{batch.site}:{batch.name}") for batch in several)
            raise InvalidInputError(f"Several sites have a batch {name!r}. Write {choices}.")


def find_alike(
    connection: Connection, name: str, site: str | None, use: Use | None
) -> Batch | None:
    """Return the batch to which an upload under that name appends, or None if the name is free.

    A site or use that is given must be the batch's. Among several sites' batches of one name,
    an upload that gives no site means the default site's.
    """
    found = _visible(connection, batches.c.name == names.clean(name, "batch name"))
    if not found:
        return None
    at_site = [batch for batch in found if batch.site == (site or DEFAULT_SITE)]
    batch, *others = at_site or found
    if others and site is None:
        raise InvalidInputError(f"Several sites have a batch {name!r}. Give the site as well.")
    if site not in {None, batch.site} or use not in {None, batch.use}:
        raise InvalidInputError(
            f"The batch {name!r} already exists with site {batch.site!r} and use {batch.use!r}. "
            "Give those, or another batch name."
        )
    return batch


def find_or_add(connection: Connection, name: str, site: str | None, use: Use | None) -> Batch:
    if batch := find_alike(connection, name, site, use):
        return batch
    site_id = ensure(connection, sites, name=site or DEFAULT_SITE)
    batch_id = ensure(connection, batches, name=name, site_id=site_id, use=use or "both")
    return Batch(*connection.execute(_BATCHES.where(batches.c.id == batch_id)).one())


def site_names(connection: Connection) -> list[str]:
    """Return the names of the caller's sites, oldest first."""
    query = scope.by_site(connection, select(sites.c.name), sites.c.id)
    return list(connection.scalars(query.order_by(sites.c.id)))


def any_before(connection: Connection, time: datetime) -> bool:
    """Return whether any batch had been made by then."""
    return bool(connection.scalar(select(exists().where(batches.c.created_at < time))))


def page(
    connection: Connection, *, after: int, before: int | None, limit: int | None
) -> list[tuple[Batch, int, int]]:
    """Return batches, each with its number of crops and how many of those are set aside.

    The oldest come first, or the newest when paging `before` an id.
    """
    size = select(func.count()).where(crops.c.batch_id == batches.c.id)
    query = scope.by_site(connection, _BATCHES, batches.c.site_id)
    query = query.add_columns(size.scalar_subquery(), size.where(SET_ASIDE).scalar_subquery())
    query = query.where(batches.c.id > after)
    if before:
        query = query.where(batches.c.id < before).order_by(batches.c.id.desc())
    else:
        query = query.order_by(batches.c.id)
    rows = connection.execute(query.limit(limit))
    return [(Batch(*batch), total, aside) for *batch, total, aside in rows]


def _visible(connection: Connection, condition: ColumnElement[bool]) -> list[Batch]:
    """Return the matching batches of the caller's sites. For the caller, no others exist."""
    query = scope.by_site(connection, _BATCHES.where(condition), batches.c.site_id)
    return [Batch(*row) for row in connection.execute(query.order_by(batches.c.id))]
