"""Each release's vector for each searchable crop. An index is only a cache of these."""

from collections.abc import Collection, Iterator, Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Select, delete, exists, func, insert, select, type_coerce, update
from sqlalchemy.types import NullType

from spred_reid.catalog.batches import SEARCHABLE
from spred_reid.catalog.database import PER_STATEMENT, read_head
from spred_reid.catalog.tables import MAX_ID, batches, crops, embeddings, releases, tombstones
from spred_reid.catalog.tracks import track_key

_STORED = "<f2"


class Block(NamedTuple):
    crop_ids: NDArray[np.int64]
    vectors: NDArray[np.float16]
    camera_ids: NDArray[np.int64]
    times: NDArray[np.float64]
    """Epoch seconds, or NaN."""
    track_keys: NDArray[np.int64]


def _missing(release_id: int) -> Select[int]:
    embedded = exists().where(
        embeddings.c.release_id == release_id, embeddings.c.crop_id == crops.c.id
    )
    return select(crops.c.id).join(batches).where(SEARCHABLE, ~crops.c.damaged, ~embedded)


def missing(
    connection: Connection, release_id: int, *, after: int = 0, through: int = MAX_ID
) -> Sequence[int]:
    """The searchable crops in a range of ids that lack a vector, newest first."""
    query = _missing(release_id).where(crops.c.id.between(after + 1, through))
    return connection.scalars(query.order_by(crops.c.id.desc())).all()


def still_missing(
    connection: Connection, release_id: int, crop_ids: Sequence[int]
) -> Sequence[int]:
    query = _missing(release_id).where(crops.c.id.in_(crop_ids))
    return connection.scalars(query.order_by(crops.c.id.desc())).all()


def unchecked_range(connection: Connection, release_id: int) -> tuple[int, int]:
    """The id through which a release has every vector, and the newest crop's id."""
    newest = select(func.coalesce(func.max(crops.c.id), 0)).scalar_subquery()
    query = select(releases.c.embedded_through, newest).where(releases.c.id == release_id)
    after, through = connection.execute(query).one()
    return after, through


def mark_complete(connection: Connection, release_id: int, through: int) -> None:
    query = update(releases).where(releases.c.id == release_id)
    connection.execute(query.values(embedded_through=through))


def add(connection: Connection, release_id: int, vectors: dict[int, NDArray[np.float32]]) -> None:
    """Store vectors, but not for a crop that has been deleted or embedded meanwhile."""
    change = read_head(connection).change
    rows = [
        {
            "release_id": release_id,
            "crop_id": crop_id,
            "change": change,
            "vector": vectors[crop_id].astype(_STORED).tobytes(),
        }
        for crop_id in still_missing(connection, release_id, list(vectors))
    ]
    if rows:
        connection.execute(insert(embeddings), rows)


def added_between(
    connection: Connection, release_id: int, after: int, through: int
) -> Iterator[Block]:
    """The vectors that a range of changes added, a block at a time."""
    query = _rows(release_id).where(embeddings.c.change.between(after + 1, through))
    for rows in connection.execute(query, execution_options={"yield_per": 2000}).partitions():
        yield _block(rows)


def of_crops(connection: Connection, release_id: int, crop_ids: Sequence[int]) -> Block | None:
    """Return those of the crops that are searchable, if any are."""
    queries = (_rows(release_id).where(crops.c.id.in_(c)) for c in batched(crop_ids, PER_STATEMENT))
    rows = [row for query in queries for row in connection.execute(query)]
    return _block(rows) if rows else None


def _rows(release_id: int) -> Select[*tuple[Any, ...]]:
    # As the driver gives it, text or a naive time in UTC: NumPy reads either, and far faster.
    time = type_coerce(crops.c.captured_at, NullType())
    query = select(crops.c.id, embeddings.c.vector, crops.c.camera_id, time, track_key(crops))
    return query.join_from(embeddings, crops).where(embeddings.c.release_id == release_id)


def _block(rows: Sequence[Sequence[Any]]) -> Block:
    crop_ids, vectors, camera_ids, times, track_keys = zip(*rows, strict=True)
    return Block(
        np.array(crop_ids),
        np.frombuffer(b"".join(vectors), _STORED).reshape(len(rows), -1),
        np.array(camera_ids),
        (np.array(times, "datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"),
        np.array(track_keys),
    )


def changed_between(connection: Connection, release_id: int, after: int, through: int) -> bool:
    """Whether a range of changes gave a release a vector, or deleted a crop."""
    added = exists().where(
        embeddings.c.release_id == release_id, embeddings.c.change.between(after + 1, through)
    )
    removed = exists().where(tombstones.c.change.between(after + 1, through))
    return bool(connection.scalar(select(added | removed)))


def indexed_change(connection: Connection, release_id: int) -> int:
    query = select(releases.c.indexed_change).where(releases.c.id == release_id)
    return int(connection.execute(query).scalar_one())


def by_crop(
    connection: Connection, release_id: int, crop_ids: Sequence[int]
) -> dict[int, NDArray[np.float32]]:
    """Return the vectors that a release has stored for any of these crops."""
    query = select(embeddings.c.crop_id, embeddings.c.vector).filter_by(release_id=release_id)
    return {
        crop_id: np.frombuffer(stored, _STORED).astype(np.float32)
        for chunk in batched(crop_ids, PER_STATEMENT)
        for crop_id, stored in connection.execute(query.where(embeddings.c.crop_id.in_(chunk)))
    }


def by_digest(
    connection: Connection, release_id: int, digests: Sequence[bytes]
) -> dict[bytes, NDArray[np.float32]]:
    """The vectors already stored for images with these SHA-256 digests."""
    vector = select(embeddings.c.vector).where(
        embeddings.c.release_id == release_id, embeddings.c.crop_id == crops.c.id
    )
    query = select(crops.c.digest, vector.scalar_subquery())
    return {
        digest: np.frombuffer(stored, _STORED).astype(np.float32)
        for chunk in batched(digests, PER_STATEMENT)
        for digest, stored in connection.execute(query.where(crops.c.digest.in_(chunk)))
        if stored
    }


def drop_some(connection: Connection, *, keep: Collection[int]) -> bool:
    """Delete a chunk of the vectors of any other release. False when none were left."""
    has_vectors = exists().where(embeddings.c.release_id == releases.c.id)
    release_id = connection.scalar(
        select(releases.c.id).where(releases.c.id.not_in(keep), has_vectors).limit(1)
    )
    if release_id is None:
        return False
    mark_complete(connection, release_id, 0)
    own = embeddings.c.release_id == release_id
    chunk = select(embeddings.c.crop_id).where(own).limit(5000).correlate(None)
    connection.execute(delete(embeddings).where(own, embeddings.c.crop_id.in_(chunk)))
    return True
