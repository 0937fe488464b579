"""Named groups of crops."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, exists, func, select

from spred_reid.catalog import scope
from spred_reid.catalog.database import ensure
from spred_reid.catalog.tables import batches, crops, sites
from spred_reid.catalog.tables.of_releases import rolled_back_crops
from spred_reid.common import names
from spred_reid.common.errors import ForbiddenError, InvalidInputError, NotFoundError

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


def find(connection: Connection, name: str) -> Batch | None:
    row = connection.execute(
        _BATCHES.where(batches.c.name == names.clean(name, "batch name"))
    ).first()
    batch, own = Batch(*row) if row else None, scope.own_sites(connection)
    if batch and own is not None and batch.site not in own:
        raise ForbiddenError(f"The batch {name!r} is another site's. Name one of your own.")
    return batch


def get(connection: Connection, name: str) -> Batch:
    if batch := find(connection, name):
        return batch
    raise NotFoundError(f"There is no batch {name!r}. `spred-reid batches list` shows them.")


def find_alike(
    connection: Connection, name: str, site: str | None, use: Use | None
) -> Batch | None:
    """The batch of that name, if any. Its site and use must be those given, where they are."""
    batch = find(connection, name)
    if batch and (site not in {None, batch.site} or use not in {None, batch.use}):
        raise InvalidInputError(
            f"The batch {name!r} already exists with site {batch.site!r} and use {batch.use!r}. "
            "Give those, or another batch name."
        )
    return batch


def find_or_add(connection: Connection, name: str, site: str | None, use: Use | None) -> Batch:
    if not find_alike(connection, name, site, use):
        site_id = ensure(connection, sites, name=site or DEFAULT_SITE)
        ensure(connection, batches, name=name, site_id=site_id, use=use or "both")
    return get(connection, name)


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
    return [(Batch(*row[:-2]), row[-2], row[-1]) for row in connection.execute(query.limit(limit))]
