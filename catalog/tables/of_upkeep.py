"""The tables of holds, keys and webhook events, and the catalogue's own bookkeeping."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Float,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from spred_reid.catalog.tables.base import ID, Instant, entity, link, metadata

holds = entity(
    "holds",
    Column("case", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("expires_at", Instant, nullable=False),
)

hold_crops = Table(
    "hold_crops",
    metadata,
    link("hold_id", "holds", key=True),
    link("crop_id", "crops", key=True, index=True),
)

# The blobs that still hold something deleted. A reserved one is instead still being written.
stale_blobs = Table(
    "stale_blobs", metadata, Column("blob", Text, primary_key=True), Column("reserved_at", Instant)
)

api_keys = entity(
    "api_keys",
    Column("name", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("sites", JSON(none_as_null=True)),
    Column("expires_at", Instant),
    Column("revoked_at", Instant),
    Column("digest", LargeBinary, nullable=False, unique=True),
)

sessions = entity(
    "sessions",
    link("key_id", "api_keys"),
    Column("digest", LargeBinary, nullable=False, unique=True),
)

events = entity(
    "events",
    Column("name", Text, nullable=False, unique=True),
    Column("type", Text, nullable=False),
    Column("data", JSON, nullable=False),
    Column("attempts", Integer, nullable=False, default=0),
    Column("due_at", Instant, index=True),  # null once it is sent, or given up
)

# This table has one row, with the number of the latest change and the live release.
head = Table(
    "head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("change", BigInteger, nullable=False),
    Column("release_id", ID, ForeignKey("releases.id")),
    # This random name keeps catalogues apart in one Milvus. A restore changes it.
    Column("name", Text, nullable=False),
    # The ledger's erasures up to this id have been carried out.
    Column("erased_through", BigInteger, nullable=False, server_default="0"),
    # The journal and the stored files carry the same id. A restore keeps it.
    Column("installation", Text, nullable=False, server_default=""),
    # The audit log has had at least this many records.
    Column("audited_through", BigInteger, nullable=False, server_default="0"),
    # The last trusted reading of the clock, and the newest crop at that moment. A new catalogue
    # starts with the time alone.
    Column("clock_at", Instant),
    Column("clock_boot", Text),
    Column("clock_uptime", Float),
    Column("clock_crop_id", BigInteger),
)

# When each camera last lost a crop that was already past retention as it arrived.
late_cameras = Table(
    "late_cameras",
    metadata,
    link("camera_id", "cameras", key=True),
    Column("at", Instant, nullable=False),
)
