"""Statements that a crop shows an identity. They are only ever appended."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import cache

from sqlalchemy import Connection, func, insert, select

from spred_reid.catalog import names
from spred_reid.catalog.database import ensure
from spred_reid.catalog.tables import batches, crops, filenames, identities, labels, sites

_any = labels.alias("any_label")
STANDING = func.coalesce(
    select(func.max(_any.c.id)).where(_any.c.track_id == crops.c.track_id).correlate(crops)
    .scalar_subquery(),
    select(func.max(_any.c.id)).where(_any.c.crop_id == crops.c.id).correlate(crops)
    .scalar_subquery(),
)  # fmt: skip
"""The id of the label that stands for a row of `crops`: its track's latest, or else its own."""


def append(
    connection: Connection,
    statements: Sequence[tuple[int, str | None]],
    author: str,
    *,
    overrule: bool = True,
) -> set[int]:
    """Record (crop id, identity) statements, and return the ids of the crops that exist.

    What already stands is not recorded again, so a retry changes nothing. Without `overrule`,
    any earlier statement about a crop or its track is left standing.
    """
    query = (
        select(
            crops.c.id,
            crops.c.track_id,
            batches.c.site_id,
            labels.c.id.label("label_id"),
            identities.c.name.label("identity"),
        )
        .select_from(crops.join(batches).outerjoin(labels, labels.c.id == STANDING))
        .outerjoin(identities, identities.c.id == labels.c.identity_id)
        .where(crops.c.id.in_({crop_id for crop_id, _ in statements}))
    )
    found = {crop.id: crop for crop in connection.execute(query)}
    latest = {
        (crop.track_id, None if crop.track_id else crop.id): (crop, identity)
        for crop_id, identity in statements
        if (crop := found.get(crop_id))
    }

    @cache
    def identity_id(site_id: int, name: str) -> int:
        return ensure(connection, identities, site_id=site_id, name=name)

    rows = [
        {
            "crop_id": crop.id,
            "track_id": crop.track_id,
            "identity_id": identity_id(crop.site_id, identity) if identity else None,
            "author": author,
        }
        for crop, identity in latest.values()
        if identity != crop.identity and (overrule or crop.label_id is None)
    ]
    if rows:
        connection.execute(insert(labels), rows)
    return set(found)


def crops_named(
    connection: Connection, files: Collection[str]
) -> dict[str, list[tuple[str, str, int]]]:
    """The (batch, file, crop id) of all crops that share a base name with any of the files."""
    query = (
        select(filenames.c.base, batches.c.name, filenames.c.file, filenames.c.crop_id)
        .join(batches)
        .where(filenames.c.base.in_({names.base(file) for file in files}))
    )
    named = defaultdict(list)
    for base, batch, file, crop_id in connection.execute(query):
        named[base].append((batch, file, crop_id))
    return named


def standing(connection: Connection) -> Iterator[tuple[str, str, str, str, int, str, datetime]]:
    """(batch, file, identity, site, crop id, author, time) of every label that stands."""
    query = (
        select(
            batches.c.name,
            crops.c.file,
            identities.c.name,
            sites.c.name,
            crops.c.id,
            labels.c.author,
            labels.c.created_at,
        )
        .select_from(labels.join(crops, crops.c.id == labels.c.crop_id).join(batches).join(sites))
        .join(identities, identities.c.id == labels.c.identity_id)
        .where(labels.c.id == STANDING)
        .order_by(labels.c.id)
    )
    yield from connection.execution_options(yield_per=2000).execute(query)
