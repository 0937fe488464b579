"""Who each track shows, as a history of labels in which the latest stands."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import batched
from typing import Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, exists, func, insert, select, update

from spred_reid.catalog import scope
from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.catalog.grouping import Name
from spred_reid.catalog.tables import batches, crops, filenames, identities, labels, sites
from spred_reid.catalog.tracks import track_key
from spred_reid.common import names

HELD_OUT_SHARE = 0.15
"""Not a setting: lowering it would train on people whom the gates have judged by."""

Cause = Literal["label", "answer", "undo", "merge", "split", "removal", "settling"]


class Why(NamedTuple):
    author: str
    cause: Cause = "label"


class Standing(NamedTuple):
    """A crop, and the label that stands for its track."""

    crop_id: int
    key: int
    site_id: int
    label_id: int | None
    identity_id: int | None
    automatic: bool
    held_out: bool
    stated_id: int | None
    stated_automatic: bool

    @property
    def stated(self) -> Name | None:
        return Name(self.stated_automatic, self.stated_id) if self.stated_id else None


def current_for(crop: FromClause) -> ColumnElement[int]:
    """The id of the label that stands for a row of crops: its track's latest, or else its own."""
    label = labels.alias()
    latest = select(func.max(label.c.id)).correlate(crop)
    return func.coalesce(
        latest.where(label.c.track_id == crop.c.track_id).scalar_subquery(),
        latest.where(label.c.crop_id == crop.c.id).scalar_subquery(),
    )


CURRENT = current_for(crops)
LABELLED = labels.join(crops, crops.c.id == labels.c.crop_id)
_STATED = identities.alias("stated")
_STANDING = select(
    crops.c.id,
    track_key(crops),
    batches.c.site_id,
    labels.c.id,
    identities.c.id,
    identities.c.automatic.is_(True),
    identities.c.held_out.is_(True),
    _STATED.c.id,
    _STATED.c.automatic.is_(True),
).select_from(
    crops.join(batches)
    .outerjoin(labels, labels.c.id == CURRENT)
    .outerjoin(identities, identities.c.id == labels.c.identity_id)
    .outerjoin(_STATED, _STATED.c.id == labels.c.stated_id)
)


def identity_id(connection: Connection, site_id: int, name: str) -> int | None:
    return _identity_ids(connection, site_id, [name]).get(name)


def names_at(connection: Connection, site_id: int) -> Sequence[str]:
    """Return the names of a site's identities, oldest first."""
    query = select(identities.c.name).where(identities.c.site_id == site_id)
    return connection.scalars(query.order_by(identities.c.id)).all()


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


def standing(connection: Connection, crop_ids: Collection[int]) -> dict[int, Standing]:
    """Return what stands for those of the crops that exist."""
    query = scope.by_site(connection, _STANDING, batches.c.site_id)
    return {
        row[0]: Standing(*row)
        for chunk in batched(crop_ids, PER_STATEMENT)
        for row in connection.execute(query.where(crops.c.id.in_(chunk)))
    }


def give(
    connection: Connection, wanted: Sequence[tuple[Standing, str | None]], why: Why
) -> set[int]:
    """Record that tracks show these identities, which are made if need be. A retry adds nothing.

    Return the crops that were given an automatic name, which an answer may yet replace.
    """
    ids: dict[tuple[int, str | None], int] = {}
    for site_id in {track.site_id for track, _ in wanted}:
        named = dict.fromkeys(who for track, who in wanted if who and track.site_id == site_id)
        known = _identity_ids(connection, site_id, list(named))
        if unknown := [name for name in named if name not in known]:
            stored = names_at(connection, site_id)
            spelled = names.spellings(unknown, stored)
            taken = set(stored)
            new = [name for name in dict.fromkeys(spelled.values()) if name not in taken]
            add_identities(connection, site_id, new)
            found = _identity_ids(connection, site_id, set(spelled.values()))
            known |= {name: found[spelling] for name, spelling in spelled.items()}
        ids |= {(site_id, name): identity for name, identity in known.items()}
    query = select(identities.c.id).where(identities.c.id.in_(ids.values()), identities.c.automatic)
    # An automatic name means no more than the tracks that have it now.
    vouch(connection, automatic := set(connection.scalars(query)))
    given = [(track, ids.get((track.site_id, who))) for track, who in wanted]
    confirmed = [t.label_id for t, who in given if who == t.identity_id and who != t.stated_id]
    for chunk in batched(confirmed, PER_STATEMENT):
        _confirm(connection, labels.c.id.in_(chunk))
    write(connection, [(track, who, who) for track, who in given if who != track.identity_id], why)
    return {track.crop_id for track, who in given if who in automatic}


def write(
    connection: Connection, changes: Sequence[tuple[Standing, int | None, int | None]], why: Why
) -> None:
    """Append a label for each (track, identity id, id of the identity that someone gave it)."""
    rows = [
        {
            "crop_id": track.crop_id,
            "track_id": track.key if track.key > 0 else None,
            "identity_id": who,
            "stated_id": stated,
            "previous_id": track.identity_id,
            **why._asdict(),
        }
        for track, who, stated in changes
    ]
    if rows:
        connection.execute(insert(labels), rows)


def vouch(connection: Connection, identity_ids: Collection[int]) -> None:
    """Let these identities keep the tracks that they have, whatever becomes of the answers."""
    for chunk in batched(identity_ids, PER_STATEMENT):
        _confirm(connection, labels.c.identity_id.in_(chunk))


def _confirm(connection: Connection, which: ColumnElement[bool]) -> None:
    query = update(labels).where(which, labels.c.stated_id.is_distinct_from(labels.c.identity_id))
    connection.execute(query.values(stated_id=labels.c.identity_id))


def crops_of(connection: Connection, identity_ids: Collection[int]) -> set[int]:
    """Return a crop of each track that has one of these identities, or was given one."""
    query = select(crops.c.id).select_from(LABELLED).where(labels.c.id == CURRENT)
    return {
        crop_id
        for chunk in batched(identity_ids, PER_STATEMENT)
        for column in (labels.c.identity_id, labels.c.stated_id)
        for crop_id in connection.scalars(query.where(column.in_(chunk)))
    }


def vacant_names(connection: Connection, tracks: Collection[Standing]) -> list[tuple[int, int]]:
    """Return (track key, identity id) for automatic names that they had and no track has now.

    The most recent come first.
    """
    past, crop = labels.alias("past"), crops.alias("past_crop")
    in_use = (
        exists().select_from(LABELLED).where(column == identities.c.id, labels.c.id == CURRENT)
        for column in (labels.c.identity_id, labels.c.stated_id)
    )
    query = (
        select(past.c.id, track_key(crop), identities.c.id)
        .select_from(past.join(crop, crop.c.id == past.c.crop_id))
        .join(identities, identities.c.id == past.c.identity_id)
        .where(identities.c.automatic, *(~used for used in in_use))
    )
    rows = [
        tuple(row)
        for chunk in batched((track.key for track in tracks), PER_STATEMENT)
        for row in connection.execute(
            query.where(past.c.track_id.in_(chunk) | past.c.crop_id.in_([-key for key in chunk]))
        )
    ]
    return [(key, who) for _, key, who in sorted(rows, reverse=True)]


class Arrival(NamedTuple):
    """Where and under what name a crop came."""

    site: str
    batch: str
    file: str
    crop_id: int


def crops_named(connection: Connection, files: Collection[str]) -> dict[str, list[Arrival]]:
    """Return, by base name, all the crops that share one with any of the files."""
    query = (
        select(
            filenames.c.base, sites.c.name, batches.c.name, filenames.c.file, filenames.c.crop_id
        )
        .select_from(filenames.join(batches).join(sites))
        .where(filenames.c.base.in_({names.base(file) for file in files}))
    )
    named = defaultdict(list)
    for base, *arrival in connection.execute(scope.by_site(connection, query, batches.c.site_id)):
        named[base].append(Arrival(*arrival))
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
        .select_from(LABELLED.join(batches).join(sites))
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
