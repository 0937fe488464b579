"""Find crops that are to go, and delete them with all that was derived from them."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from itertools import batched

from sqlalchemy import Connection, delete, exists, func, insert, select, tuple_, update

from spred_reid.catalog import labels as labelling
from spred_reid.catalog import packs
from spred_reid.catalog.database import PER_STATEMENT, read_head
from spred_reid.catalog.journal import Erasure
from spred_reid.catalog.tables import (
    anchors,
    batches,
    crops,
    filenames,
    head,
    identities,
    labels,
    pairs,
    release_crops,
    renames,
    scratch_crops,
    sites,
    tombstones,
    tracks,
)
from spred_reid.common.times import now

OF_A_NAME = b"name:"
_TOMBSTONES_KEPT = timedelta(days=7)  # This is far longer than any index lags behind.


def name_hash(site: str, name: str) -> bytes:
    return OF_A_NAME + hashlib.sha256(f"{site}\n{name}".encode()).digest()


def fingerprints(connection: Connection, crop_ids: Sequence[int]) -> dict[int, bytes]:
    query = select(crops.c.id, crops.c.fingerprint)
    parts = (
        connection.execute(query.where(crops.c.id.in_(chunk)))
        for chunk in batched(crop_ids, PER_STATEMENT)
    )
    return {crop_id: fingerprint for part in parts for crop_id, fingerprint in part}


def erased_crops(connection: Connection, erasures: Mapping[bytes, Sequence[Erasure]]) -> list[int]:
    """Return the crops that were stored before an erasure of their fingerprint."""
    query = select(crops.c.id, crops.c.fingerprint, crops.c.created_at)
    rows = connection.execute(query.where(crops.c.fingerprint.in_(erasures)))
    return [
        crop_id
        for crop_id, fingerprint, arrived in rows
        if any(erasure.covers(crop_id, arrived) for erasure in erasures[fingerprint])
    ]


def in_scratch(connection: Connection, crop_ids: Sequence[int]) -> bool:
    """Return whether an update has copies of any of these crops."""
    found = (
        exists().where(scratch_crops.c.crop_id.in_(chunk))
        for chunk in batched(crop_ids, PER_STATEMENT)
    )
    return any(connection.scalar(select(condition)) for condition in found)


def remove(connection: Connection, crop_ids: Sequence[int]) -> None:
    """Delete a chunk of crops, with their vectors and anchors, and queue their images to go."""
    going = crops.c.id.in_(crop_ids)
    rows = connection.execute(select(crops.c.id, crops.c.blob, crops.c.track_id).where(going)).all()
    if not rows:
        return
    track_ids = {track_id for *_, track_id in rows if track_id}
    _hand_over(connection, crop_ids, track_ids)
    _keep_together(connection, crop_ids)
    theirs = select(release_crops.c.release_id, release_crops.c.anchor)
    theirs = theirs.where(release_crops.c.crop_id.in_(crop_ids))
    connection.execute(
        delete(anchors).where(tuple_(anchors.c.release_id, anchors.c.number).in_(theirs))
    )
    connection.execute(delete(crops).where(going))
    has_crops = exists().where(crops.c.track_id == tracks.c.id)
    connection.execute(delete(tracks).where(tracks.c.id.in_(track_ids), ~has_crops))
    change = read_head(connection).change
    connection.execute(insert(tombstones), [{"crop_id": row.id, "change": change} for row in rows])
    packs.mark_stale(connection, {row.blob for row in rows})


def remove_identities(connection: Connection, erasures: Mapping[bytes, Sequence[Erasure]]) -> None:
    """Delete the people who had their name before an erasure of that name."""
    renamed = select(func.max(renames.c.id)).where(renames.c.identity_id == identities.c.id)
    query = select(identities.c.id, sites.c.name, identities.c.name, identities.c.created_at)
    rows = connection.execute(query.join(sites).add_columns(renamed.scalar_subquery())).all()
    for identity_id, site, name, named, rename_id in rows:
        of_name = erasures.get(name_hash(site, name), ())
        if any(erasure.covers(identity_id, named, rename_id or 0) for erasure in of_name):
            # Their labels stay, without a name, so that no label they replaced is current again.
            theirs = update(labels).where(labels.c.identity_id == identity_id)
            connection.execute(theirs.values(identity_id=None))
            connection.execute(delete(identities).where(identities.c.id == identity_id))


def remove_leftovers(connection: Connection) -> None:
    """Delete the people and batches that have no crop left, and old tombstones."""
    unused = (
        ~exists().where(column == identities.c.id)
        for column in (labels.c.identity_id, labels.c.previous_id)
    )
    connection.execute(delete(identities).where(*unused))
    empty = (~exists().where(table.c.batch_id == batches.c.id) for table in (crops, filenames))
    connection.execute(delete(batches).where(*empty))
    connection.execute(delete(tombstones).where(tombstones.c.at < now() - _TOMBSTONES_KEPT))


def erased_through(connection: Connection) -> int:
    return int(connection.execute(select(head.c.erased_through)).scalar_one())


def mark_erased(connection: Connection, through: int) -> None:
    connection.execute(update(head).values(erased_through=through))


def _keep_together(connection: Connection, crop_ids: Sequence[int]) -> None:
    """Pairs go with their crops, and the people whom they put together must not fall apart."""
    for end in (pairs.c.first_id, pairs.c.second_id):
        paired = connection.scalars(select(end).where(end.in_(crop_ids), pairs.c.stands)).all()
        found = labelling.standing(connection, paired).values()
        labelling.vouch(connection, {track.identity_id for track in found if track.identity_id})


def _hand_over(connection: Connection, crop_ids: Sequence[int], track_ids: Collection[int]) -> None:
    """Move a track's labels and answers from its crops that go to one that stays."""
    staying = select(crops.c.track_id, func.max(crops.c.id)).group_by(crops.c.track_id)
    staying = staying.where(crops.c.track_id.in_(track_ids), crops.c.id.not_in(crop_ids))
    heirs = dict(connection.execute(staying).all())
    for column in (labels.c.crop_id, pairs.c.first_id, pairs.c.second_id) if heirs else ():
        named = select(crops.c.id, crops.c.track_id).where(
            crops.c.id.in_(crop_ids), exists().where(column == crops.c.id)
        )
        for crop_id, track_id in connection.execute(named).all():
            if track_id in heirs:
                connection.execute(
                    update(column.table).where(column == crop_id).values({column: heirs[track_id]})
                )
