"""Keep a caller to its own sites. A connection carries them, and queries leave out the rest."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, exists, select

from spred_reid.catalog.tables import batches, crops, sites

OPTION = "spred_sites"


def own_sites(connection: Connection) -> Collection[str] | None:
    """Return the names of the caller's sites, or None if the caller may see every site."""
    return connection.get_execution_options().get(OPTION)


def by_site[Query: Select[*tuple[Any, ...]]](
    connection: Connection, query: Query, site_id: ColumnElement[int]
) -> Query:
    """Narrow a query to the rows whose `site_id` is one of the caller's sites."""
    if (names := own_sites(connection)) is None:
        return query
    own = sites.alias()
    return query.where(site_id.in_(select(own.c.id).where(own.c.name.in_(names))))


def by_crop[Query: Select[*tuple[Any, ...]]](
    connection: Connection, query: Query, crop_id: ColumnElement[int]
) -> Query:
    """Narrow a query to the rows whose `crop_id` is a crop of one of the caller's sites."""
    if own_sites(connection) is None:
        return query
    crop, batch = crops.alias(), batches.alias()
    its = select(crop.c.id).where(crop.c.id == crop_id, batch.c.id == crop.c.batch_id)
    return query.where(exists(by_site(connection, its, batch.c.site_id)))
