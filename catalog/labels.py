"""Statements that a crop shows an identity. They are only ever appended."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, func, insert, select

from spred_reid.catalog import scope
from spred_reid.catalog.tables import batches, crops, filenames, identities, labels, sites
from spred_reid.common import names

HELD_OUT_SHARE = 0.15
"""Not a setting: lowering it would train on people whom the gates have judged by."""

Cause = Literal["label", "answer", "undo", "merge", "split", "removal", "settling"]


class Why(NamedTuple):
    author: str
    cause: Cause = "label"
    pair_id: int | None = None


def current_for(crop: FromClause) -> ColumnElement[int]:
    """The id of the label that stands for a row of crops: its track's latest, or else its own."""
    label = labels.alias()
    latest = select(func.max(label.c.id)).correlate(crop)
    return func.coalesce(
        latest.where(label.c.track_id == crop.c.track_id).scalar_subquery(),
        latest.where(label.c.crop_id == crop.c.id).scalar_subquery(),
    )


CURRENT = current_for(crops)


def identity_id(connection: Connection, site_id: int, name: str) -> int | None:
    return _identity_ids(connection, site_id, [name]).get(name)


def add_identities(
    connection: Connection, site_id: int, new: Collection[str], **values: bool
) -> None:
    """Whether each is held out is drawn from their site and first name, and then kept."""
    site = connection.scalar(select(sites.c.name).where(sites.c.id == site_id))
    rows = [
        {"site_id": site_id, "name": name, "held_out": names.draw(site, name) < HELD_OUT_SHARE}
        | values
        for name in new
    ]
    if rows:
        connection.execute(insert(identities), rows)


def _identity_ids(connection: Connection, site_id: int, wanted: Collection[str]) -> dict[str, int]:
    query = select(identities.c.name, identities.c.id).where(identities.c.site_id == site_id)
    return dict(connection.execute(query.where(identities.c.name.in_(wanted))).all())


def append(
    connection: Connection,
    statements: Sequence[tuple[int, str | None]],
    why: Why,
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
            labels.c.identity_id,
            identities.c.name.label("identity"),
        )
        .select_from(crops.join(batches).outerjoin(labels, labels.c.id == CURRENT))
        .outerjoin(identities, identities.c.id == labels.c.identity_id)
        .where(crops.c.id.in_({crop_id for crop_id, _ in statements}))
    )
    found = {
        crop.id: crop
        for crop in connection.execute(scope.by_site(connection, query, batches.c.site_id))
    }
    latest = {
        (crop.track_id, None if crop.track_id else crop.id): (crop, identity)
        for crop_id, identity in statements
        if (crop := found.get(crop_id))
    }
    news = [
        (crop, identity)
        for crop, identity in latest.values()
        if identity != crop.identity and (overrule or crop.label_id is None)
    ]
    people = {}
    for site_id in {crop.site_id for crop, _ in news}:
        wanted = dict.fromkeys(who for crop, who in news if who and crop.site_id == site_id)
        known = _identity_ids(connection, site_id, list(wanted))
        add_identities(connection, site_id, [name for name in wanted if name not in known])
        people[site_id] = _identity_ids(connection, site_id, list(wanted))
    rows = [
        {
            "crop_id": crop.id,
            "track_id": crop.track_id,
            "identity_id": people[crop.site_id][identity] if identity else None,
            "previous_id": crop.identity_id,
            **why._asdict(),
        }
        for crop, identity in news
    ]
    if rows:
        connection.execute(insert(labels), rows)
    return set(found)


def before(connection: Connection, pair_id: int) -> list[tuple[int, str | None]]:
    """The statements that would undo an answer's labels, where nobody has changed them since."""
    latest = labels.alias("latest")
    query = (
        select(crops.c.id, identities.c.name)
        .join_from(labels, crops, crops.c.id == labels.c.crop_id)
        .join(latest, latest.c.id == CURRENT)
        .outerjoin(identities, identities.c.id == labels.c.previous_id)
        .where(labels.c.pair_id == pair_id, labels.c.identity_id == latest.c.identity_id)
    )
    return [(crop_id, name) for crop_id, name in connection.execute(query)]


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
    for base, batch, file, crop_id in connection.execute(
        scope.by_site(connection, query, batches.c.site_id)
    ):
        named[base].append((batch, file, crop_id))
    return named


def current(connection: Connection) -> Iterator[Sequence[object]]:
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
        .where(labels.c.id == CURRENT)
        .order_by(labels.c.id)
    )
    query = scope.by_site(connection, query, sites.c.id).add_columns(labels.c.id).limit(5000)
    after = 0
    # A page at a time: a read that waited on a slow client would keep erased bytes in SQLite's log.
    while page := connection.execute(query.where(labels.c.id > after)).all():
        yield from (row[:-1] for row in page)
        after = page[-1][-1]
