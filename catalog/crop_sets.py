"""Find the sets of crops that an erasure or a hold can name."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import batched
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.catalog.labels import CURRENT
from spred_reid.catalog.tables import crops, identities, labels, sites, tracks
from spred_reid.catalog.tracks import track_key
from spred_reid.common.names import normal

_LABELLED = crops.join(labels, labels.c.id == CURRENT).join(
    identities, identities.c.id == labels.c.identity_id
)


class Named(NamedTuple):
    site: str
    name: str
    id: int


def with_their_tracks(connection: Connection, crop_ids: Sequence[int]) -> set[int]:
    found = set(crop_ids)
    for chunk in batched(crop_ids, PER_STATEMENT):
        theirs = select(crops.c.track_id).where(crops.c.id.in_(chunk)).correlate(None)
        found.update(connection.scalars(select(crops.c.id).where(crops.c.track_id.in_(theirs))))
    return found


def copies(connection: Connection, crop_ids: Sequence[int]) -> set[int]:
    """Return the other crops that have the very same bytes, from another camera or time."""
    found: set[int] = set()
    for chunk in batched(crop_ids, PER_STATEMENT):
        digests = select(crops.c.digest).where(crops.c.id.in_(chunk)).correlate(None)
        found.update(connection.scalars(select(crops.c.id).where(crops.c.digest.in_(digests))))
    return found.difference(crop_ids)


def of_identities(connection: Connection, identity_ids: Sequence[int]) -> set[int]:
    query = select(crops.c.id).join(labels, labels.c.crop_id == crops.c.id)
    labelled: list[int] = []
    for chunk in batched(identity_ids, PER_STATEMENT):
        theirs = query.where(labels.c.identity_id.in_(chunk), labels.c.id == CURRENT)
        labelled += connection.scalars(theirs)
    return with_their_tracks(connection, labelled)


def count_by_identity(connection: Connection, crop_ids: Sequence[int]) -> Counter[Named]:
    """Count how many of the crops currently have each identity."""
    who = (sites.c.name, identities.c.name, identities.c.id)
    query = select(*who, func.count()).select_from(_LABELLED.join(sites)).group_by(*who)
    counts: Counter[Named] = Counter()
    for chunk in batched(crop_ids, PER_STATEMENT):
        for *named, count in connection.execute(query.where(crops.c.id.in_(chunk))):
            counts[Named(*named)] += count
    return counts


def merged_into(connection: Connection, identity_id: int) -> str | None:
    """Return the present name of the tracks that a merge took from an identity, if any did."""
    move = labels.alias()
    query = select(identities.c.name).select_from(
        _LABELLED.join(move, move.c.crop_id == crops.c.id)
    )
    query = query.where(
        move.c.previous_id == identity_id, move.c.cause.in_(["merge", "answer", "settling"])
    )
    name: str | None = connection.scalar(query.order_by(move.c.id.desc()).limit(1))
    return name


def of_batch(
    connection: Connection, batch_id: int, camera_ids: Collection[int] | None = None
) -> set[int]:
    query = select(crops.c.id).where(crops.c.batch_id == batch_id)
    if camera_ids is not None:
        query = query.where(crops.c.camera_id.in_(camera_ids))
    return set(connection.scalars(query))


def tracks_named(
    connection: Connection, name: str, batch_id: int | None, camera_ids: Collection[int]
) -> Sequence[int]:
    """Return the first crop of each track of that name. Names recur, even in one camera."""
    first = func.min(crops.c.id)
    query = select(first).select_from(tracks.join(crops, crops.c.track_id == tracks.c.id))
    query = query.where(tracks.c.name.in_({name, normal(name)}), tracks.c.camera_id.in_(camera_ids))
    if batch_id is not None:
        query = query.where(tracks.c.batch_id == batch_id)
    return connection.scalars(query.group_by(tracks.c.id).order_by(first)).all()


def one_per_track(connection: Connection, crop_ids: Sequence[int]) -> list[int]:
    """Return one of the crops for each track that they belong to."""
    key, found = track_key(crops), dict[int, int]()
    for chunk in batched(crop_ids, PER_STATEMENT):
        query = select(key, func.min(crops.c.id)).where(crops.c.id.in_(chunk)).group_by(key)
        found.update(connection.execute(query).all())
    return sorted(found.values())
