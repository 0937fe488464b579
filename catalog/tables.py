"""The schema, in types that SQLite and PostgreSQL share. Every change needs a migration."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

from spred_reid.common.times import now

REVISION = "0001"
"""The migration that leads to this schema."""
MAX_ID = 2**63 - 1
_ID = BigInteger().with_variant(Integer, "sqlite")  # SQLite counts up only in an INTEGER

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


class Instant(TypeDecorator[datetime]):
    """An aware time, stored as UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def _entity(name: str, *parts: Column | Index | UniqueConstraint) -> Table:  # type: ignore[type-arg]
    """A table whose rows have a creation time and an id that is never reused."""
    return Table(
        name,
        metadata,
        Column("id", _ID, primary_key=True),
        Column("created_at", Instant, nullable=False, default=now),
        *parts,
        sqlite_autoincrement=True,
    )


def _link(
    name: str, table: str, *, optional: bool = False, key: bool = False, index: bool = False
) -> Column[int]:
    """A reference to a row, whose deletion takes this row with it."""
    target = ForeignKey(f"{table}.id", ondelete="CASCADE")
    return Column(name, _ID, target, nullable=optional, primary_key=key, index=index)


sites = _entity("sites", Column("name", Text, nullable=False, unique=True))

cameras = _entity(
    "cameras",
    _link("site_id", "sites"),
    Column("name", Text, nullable=False),
    Column("sends_as", Text, nullable=False),
    Column("disabled", Boolean, nullable=False, default=False),
    UniqueConstraint("site_id", "name"),
)

identities = _entity(
    "identities",
    _link("site_id", "sites"),
    Column("name", Text, nullable=False),
    Column("automatic", Boolean, nullable=False, default=False),
    Column("held_out", Boolean, nullable=False),
    UniqueConstraint("site_id", "name"),
)

renames = _entity(
    "renames",
    _link("identity_id", "identities", index=True),
    Column("before", Text, nullable=False),
    Column("after", Text, nullable=False),
    Column("author", Text, nullable=False),
)

batches = _entity(
    "batches",
    _link("site_id", "sites"),
    Column("name", Text, nullable=False, unique=True),
    Column("use", Text, nullable=False),
    Column("set_aside", Boolean, nullable=False, default=False),
)

tracks = _entity(
    "tracks",
    _link("batch_id", "batches"),
    _link("camera_id", "cameras"),
    Column("name", Text, nullable=False),
    UniqueConstraint("batch_id", "camera_id", "name"),
)

crops = _entity(
    "crops",
    _link("batch_id", "batches", index=True),
    _link("camera_id", "cameras"),
    _link("track_id", "tracks", optional=True, index=True),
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
    _link("crop_id", "crops", key=True),
    _link("batch_id", "batches", key=True, index=True),
    Column("file", Text, primary_key=True),
    Column("base", Text, nullable=False, index=True),
)

# Append-only. The latest row for a track, or for a crop that has none, stands.
labels = _entity(
    "labels",
    _link("crop_id", "crops", index=True),
    _link("track_id", "tracks", optional=True, index=True),
    _link("identity_id", "identities", optional=True, index=True),  # null withdraws the label
    Column("previous_id", _ID, ForeignKey("identities.id", ondelete="SET NULL"), index=True),
    Column("cause", Text, nullable=False),
    Column("pair_id", _ID, index=True),  # the answer that made it
    Column("author", Text, nullable=False),
)

# The latest row for two tracks stands. Only that mark ever changes.
pairs = _entity(
    "pairs",
    _link("first_id", "crops", index=True),
    _link("second_id", "crops", index=True),
    Column("low", BigInteger, nullable=False),  # the crops' sightings, in order
    Column("high", BigInteger, nullable=False),
    Index(None, "low", "high"),
    Column("stands", Boolean, nullable=False, default=True),
    Column("same", Boolean),  # null is unsure, and withdraws an earlier answer
    Column("author", Text, nullable=False),
)

updates = _entity(
    "updates",
    Column("state", Text, nullable=False, index=True),
    Column("options", JSON, nullable=False),
    Column("scheduled_for", Instant, unique=True),
    Column("heartbeat_at", Instant),  # null while it waits for a worker
    Column("cancelling", Boolean, nullable=False, default=False),
    Column("finished_at", Instant),
    Column("progress", Float, nullable=False, default=0),
    Column("task", Text),
    Column("log", Text, nullable=False, default=""),
    Column("outcome", Text),
    Column("release_id", _ID),
    Column("reason", Text),
)

releases = _entity(
    "releases",
    Column("parent_id", _ID, ForeignKey("releases.id")),
    Column("update_id", _ID, ForeignKey("updates.id"), nullable=False),
    Column("teacher_id", _ID, ForeignKey("releases.id")),  # whose weights it started from
    Column("tainted", Boolean, nullable=False, default=False),  # by someone since erased
    Column("verdict", Text, nullable=False),
    Column("recipe", Text, nullable=False),
    Column("backbone", Text, nullable=False),
    Column("origin", Text),  # the digest of the user's checkpoint that the weights descend from
    Column("training_seconds", Float, nullable=False),
    Column("precision", Text, nullable=False),
    Column("old_share", Float, nullable=False),
    Column("inputs_digest", Text, nullable=False),
    Column("files", JSON, nullable=False),  # name -> {"blob", "sha256"}; none once pruned
    Column("gates", JSON, nullable=False),
    Column("site_scores", JSON, nullable=False),
    Column("camera_scores", JSON, nullable=False),
    Column("shifts", JSON, nullable=False),  # the held-out queries that moved most
    Column("calibration", JSON(none_as_null=True)),
    # Every searchable crop up to this id has a vector.
    Column("embedded_through", _ID, nullable=False, default=0),
    # Its Milvus collection has every change up to this one.
    Column("indexed_change", BigInteger, nullable=False, default=0),
)

release_crops = Table(
    "release_crops",
    metadata,
    _link("release_id", "releases", key=True),
    _link("crop_id", "crops", key=True, index=True),
    Column("anchor", Integer),  # the number of its person's
)

# A release's mean features of some people, kept apart from its files so that each can be erased.
anchors = Table(
    "anchors",
    metadata,
    _link("release_id", "releases", key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("vectors", LargeBinary, nullable=False),  # two rows of little-endian float32
)

# The crops of which the latest update keeps copies. Its scratch folder goes when these rows do.
scratch_crops = Table("scratch_crops", metadata, _link("crop_id", "crops", key=True))

holds = _entity(
    "holds",
    Column("case", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("expires_at", Instant, nullable=False),
)

hold_crops = Table(
    "hold_crops",
    metadata,
    _link("hold_id", "holds", key=True),
    _link("crop_id", "crops", key=True, index=True),
)

release_batches = Table(
    "release_batches",
    metadata,
    _link("release_id", "releases", key=True),
    _link("batch_id", "batches", key=True),
    # The newest label and pair that the release knew of.
    Column("labels_through", _ID, nullable=False),
    Column("pairs_through", _ID, nullable=False),
)

suggestions = _entity(
    "suggestions",
    _link("release_id", "releases"),
    _link("first_id", "crops", index=True),
    _link("second_id", "crops", index=True),
    Column("strength", Float, nullable=False),
    Index(None, "release_id", "strength"),
)

questions = _entity(
    "questions",
    _link("release_id", "releases"),
    _link("first_id", "crops", index=True),
    _link("second_id", "crops", index=True),
    Column("kind", Text, nullable=False),
    Column("holder", Text),
    Column("held_at", Instant),
    Column("pair_id", _ID),  # its answer
    Index(None, "holder", "pair_id"),
    Index(None, "pair_id", "release_id"),
)

embeddings = Table(
    "embeddings",
    metadata,
    _link("release_id", "releases", key=True),
    _link("crop_id", "crops", key=True, index=True),
    Column("change", BigInteger, nullable=False),
    Column("vector", LargeBinary, nullable=False),  # little-endian float16
    Index(None, "release_id", "change"),
)

# Deleted crops.
tombstones = Table(
    "tombstones",
    metadata,
    Column("crop_id", _ID, primary_key=True, autoincrement=False),
    Column("change", BigInteger, nullable=False, index=True),
    Column("at", Instant, nullable=False, default=now, index=True),
)

# Blobs that still hold something deleted, and those being written, which are reserved.
stale_blobs = Table(
    "stale_blobs", metadata, Column("blob", Text, primary_key=True), Column("reserved_at", Instant)
)

api_keys = _entity(
    "api_keys",
    Column("name", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("sites", JSON(none_as_null=True)),
    Column("expires_at", Instant),
    Column("revoked_at", Instant),
    Column("digest", LargeBinary, nullable=False, unique=True),
)

sessions = _entity(
    "sessions",
    _link("key_id", "api_keys"),
    Column("digest", LargeBinary, nullable=False, unique=True),
)

events = _entity(
    "events",
    Column("name", Text, nullable=False, unique=True),
    Column("type", Text, nullable=False),
    Column("data", JSON, nullable=False),
    Column("attempts", Integer, nullable=False, default=0),
    Column("due_at", Instant, index=True),  # null once it is sent, or given up
)

# One row: the number of the latest change, and the live release.
head = Table(
    "head",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("change", BigInteger, nullable=False),
    Column("release_id", _ID, ForeignKey("releases.id")),
    Column("name", Text, nullable=False),  # random, and keeps installations apart in one Milvus
    Column("erased_through", BigInteger, nullable=False, server_default="0"),  # of the ledger
)
