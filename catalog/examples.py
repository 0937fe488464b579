"""Which crops there are to learn from and to judge by."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, Table, exists, func, select, union

from spred_reid.catalog.batches import TRAINABLE
from spred_reid.catalog.labels import CURRENT
from spred_reid.catalog.tables import (
    batches,
    crops,
    identities,
    labels,
    pairs,
    release_batches,
    release_crops,
    reserved_crops,
    sites,
)
from spred_reid.catalog.tracks import track_key


class Example(NamedTuple):
    crop_id: int
    site: str
    camera_id: int
    track_id: int | None
    person_id: int | None
    identity: str | None
    held_out: bool
    automatic: bool = False
    """Whether the identity was named automatically."""
    captured_at: float | None = None
    """In epoch seconds."""

    @property
    def track_key(self) -> int:
        """Shared by the crops of a track, and unique to a crop that has none."""
        return self.track_id or -self.crop_id


_EXAMPLES = (
    select(
        crops.c.id,
        sites.c.name,
        crops.c.camera_id,
        crops.c.track_id,
        identities.c.id,
        identities.c.name,
        identities.c.held_out.is_(True),
        identities.c.automatic.is_(True),
        crops.c.captured_at,
    )
    .select_from(crops.join(batches).join(sites).outerjoin(labels, labels.c.id == CURRENT))
    .outerjoin(identities, identities.c.id == labels.c.identity_id)
    .where(TRAINABLE, ~crops.c.damaged)
    .order_by(crops.c.id)
)


def newest_label(connection: Connection) -> int:
    return connection.scalar(select(func.max(labels.c.id))) or 0


def site_count(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(sites)).scalar_one()


def pending(connection: Connection, release_ids: Collection[int]) -> list[Example]:
    """Return the crops that none of these releases took, and the batches labelled since."""
    news = union(
        _batches_told_of(labels.c.crop_id, release_batches.c.labels_through, release_ids),
        _batches_told_of(pairs.c.first_id, release_batches.c.pairs_through, release_ids),
        _batches_told_of(pairs.c.second_id, release_batches.c.pairs_through, release_ids),
    )
    return _read(connection, _EXAMPLES.where(~_taken_by(release_ids) | crops.c.batch_id.in_(news)))


def learned(
    connection: Connection, release_ids: Collection[int], site: str, most_tracks: int
) -> list[Example]:
    """Return the newest tracks of a site that these releases took and that may still train."""
    theirs, key = (TRAINABLE, sites.c.name == site, _taken_by(release_ids)), track_key(crops)
    newest = select(key).select_from(crops.join(batches).join(sites)).where(*theirs).group_by(key)
    newest = newest.order_by(func.max(crops.c.id).desc()).limit(most_tracks).correlate(None)
    return _read(connection, _EXAMPLES.where(*theirs, key.in_(newest)))


def tracks_taken(connection: Connection, release_ids: Collection[int], since: int) -> set[int]:
    """Return the keys of the tracks that these releases took, among crops from an id on."""
    return _tracks_in(connection, release_crops, release_ids, since)


def tracks_reserved(connection: Connection, release_ids: Collection[int], since: int) -> set[int]:
    """Do the same for the tracks that they were judged on."""
    return _tracks_in(connection, reserved_crops, release_ids, since)


def labelled(connection: Connection) -> list[Example]:
    """Return every crop that has an identity, in the batches that may train."""
    return _read(connection, _EXAMPLES.where(identities.c.id.is_not(None)))


def labelled_late(connection: Connection, release_ids: Collection[int]) -> set[int]:
    """Held-out crops that one of these releases took before they had their label."""
    taken = exists().where(
        release_crops.c.crop_id == crops.c.id,
        release_crops.c.release_id.in_(release_ids),
        release_batches.c.release_id == release_crops.c.release_id,
        release_batches.c.batch_id == crops.c.batch_id,
        release_batches.c.labels_through < labels.c.id,
    )
    query = _EXAMPLES.with_only_columns(crops.c.id).where(identities.c.held_out, taken)
    return set(connection.scalars(query))


def _read(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[Example]:
    return [
        Example._make([*row, captured_at and captured_at.timestamp()])
        for *row, captured_at in connection.execute(query)
    ]


def _taken_by(release_ids: Collection[int]) -> ColumnElement[bool]:
    return exists().where(
        release_crops.c.crop_id == crops.c.id, release_crops.c.release_id.in_(release_ids)
    )


def _tracks_in(
    connection: Connection, table: Table, release_ids: Collection[int], since: int
) -> set[int]:
    query = select(track_key(crops)).join_from(table, crops).distinct()
    query = query.where(table.c.release_id.in_(release_ids), table.c.crop_id >= since)
    return set(connection.scalars(query))


def _batches_told_of(
    crop_id: ColumnElement[int], through: ColumnElement[int], release_ids: Collection[int]
) -> Select[int]:
    """The batches with a statement, in `crop_id`'s table, newer than those releases knew of."""
    known = (
        select(release_batches.c.batch_id, func.max(through).label("id"))
        .where(release_batches.c.release_id.in_(release_ids))
        .group_by(release_batches.c.batch_id)
        .subquery()
    )
    return (
        select(crops.c.batch_id)
        .join_from(crop_id.table, crops, crops.c.id == crop_id)
        .join(known, known.c.batch_id == crops.c.batch_id)
        .where(crop_id.table.c.id > known.c.id)
        .correlate(None)
    )
