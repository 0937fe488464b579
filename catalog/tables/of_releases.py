"""The tables of updates and releases, and of the crops that each release took."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    false,
)

from spred_reid.catalog.tables.base import ID, Instant, entity, link, metadata

updates = entity(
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
    Column("release_id", ID),
    Column("reason", Text),
)

releases = entity(
    "releases",
    Column("parent_id", ID, ForeignKey("releases.id")),
    Column("update_id", ID, ForeignKey("updates.id"), nullable=False),
    Column("teacher_id", ID, ForeignKey("releases.id")),  # whose weights it started from
    # Whether its weights learned from someone who has since been erased.
    Column("tainted", Boolean, nullable=False, default=False),
    # A release that has been live returns only on an admin's word.
    Column("was_live", Boolean, nullable=False, server_default=false()),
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
    Column("camera_checks", JSON, nullable=False, server_default="{}"),
    Column("shifts", JSON, nullable=False),  # the held-out queries that moved most
    Column("calibration", JSON(none_as_null=True)),  # from labels, by the site's name
    # Every searchable crop up to this id has a vector.
    Column("embedded_through", ID, nullable=False, default=0),
    # Its Milvus collection has every change up to this one.
    Column("indexed_change", BigInteger, nullable=False, default=0),
)

# How a release searches a site. Like an embedding, it can be made again from the crops.
profiles = entity(
    "profiles",
    link("release_id", "releases"),
    link("site_id", "sites"),
    Column("change", BigInteger, nullable=False),
    Column("crops", BigInteger, nullable=False),
    Column("arrays", LargeBinary),  # none for a site with too few crops
    Column("cohort", JSON, nullable=False),  # crop ids
    Column("calibration", JSON(none_as_null=True)),  # from times
    UniqueConstraint("release_id", "site_id"),
)

release_crops = Table(
    "release_crops",
    metadata,
    link("release_id", "releases", key=True),
    link("crop_id", "crops", key=True, index=True),
    Column("anchor", Integer),  # the number of the anchor of the person in this crop
)

# The crops that were kept out of a release's training, so that it could be judged on them.
reserved_crops = Table(
    "reserved_crops",
    metadata,
    link("release_id", "releases", key=True),
    link("crop_id", "crops", key=True, index=True),
)

# The searches on which a release and its parent rank different crops first.
comparisons = Table(
    "comparisons",
    metadata,
    link("release_id", "releases", key=True),
    link("query_id", "crops", key=True, index=True),
    link("candidate_first_id", "crops", index=True),
    link("live_first_id", "crops", index=True),
)

# A release's mean features of some people, kept apart from its files so that each can be erased.
anchors = Table(
    "anchors",
    metadata,
    link("release_id", "releases", key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("vectors", LargeBinary, nullable=False),  # two rows of little-endian float32
)

# The crops that the latest update has copied. Deleting these rows has its scratch folder removed.
scratch_crops = Table("scratch_crops", metadata, link("crop_id", "crops", key=True))

# The crops that a rollback has set aside, because the abandoned release had added them.
rolled_back_crops = Table("rolled_back_crops", metadata, link("crop_id", "crops", key=True))

release_batches = Table(
    "release_batches",
    metadata,
    link("release_id", "releases", key=True),
    link("batch_id", "batches", key=True, index=True),
    # The newest label and pair that the release knew of.
    Column("labels_through", ID, nullable=False),
    Column("pairs_through", ID, nullable=False),
)
