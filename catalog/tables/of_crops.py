"""The tables of crops."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from spred_reid.catalog.tables.base import ID, Instant, entity, link, metadata
from spred_reid.common.times import now

tracks = entity(
    "tracks",
    link("batch_id", "batches"),
    link("camera_id", "cameras"),
    Column("name", Text, nullable=False),
    Column("source", Text),  # null if it dates from when a name alone made a track
    Index(None, "batch_id", "camera_id", "name"),
)

crops = entity(
    "crops",
    link("batch_id", "batches", index=True),
    link("camera_id", "cameras"),
    link("track_id", "tracks", optional=True, index=True),
    Column("file", Text, nullable=False),
    Column("captured_at", Instant),
    Column("blob", Text, nullable=False, index=True),  # the pack that holds its image
    Column("start", Integer, nullable=False),
    Column("size", Integer, nullable=False),
    Column("damaged", Boolean, nullable=False, default=False),
    Column("digest", LargeBinary, nullable=False, index=True),  # of the bytes
    Column("fingerprint", LargeBinary, nullable=False, unique=True),  # of bytes, camera and time
    Index(None, "camera_id", "created_at"),
)

# Every name that a crop arrived under, as a duplicate too, so that a label can use any of them.
filenames = Table(
    "filenames",
    metadata,
    link("crop_id", "crops", key=True),
    link("batch_id", "batches", key=True, index=True),
    Column("file", Text, primary_key=True),
    Column("base", Text, nullable=False, index=True),
)

embeddings = Table(
    "embeddings",
    metadata,
    link("release_id", "releases", key=True),
    link("crop_id", "crops", key=True, index=True),
    Column("change", BigInteger, nullable=False),
    Column("vector", LargeBinary, nullable=False),  # little-endian float16
    Index(None, "release_id", "change"),
)

# Deleted crops.
tombstones = Table(
    "tombstones",
    metadata,
    Column("crop_id", ID, primary_key=True, autoincrement=False),
    Column("change", BigInteger, nullable=False, index=True),
    Column("at", Instant, nullable=False, default=now, index=True),
)
