"""The tables of labels."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Text,
    UniqueConstraint,
    false,
)

from spred_reid.catalog.tables.base import ID, Instant, entity, link

identities = entity(
    "identities",
    link("site_id", "sites"),
    Column("name", Text, nullable=False),
    Column("automatic", Boolean, nullable=False, default=False),
    Column("held_out", Boolean, nullable=False),
    UniqueConstraint("site_id", "name"),
)

renames = entity(
    "renames",
    link("identity_id", "identities", index=True),
    Column("before", Text, nullable=False),
    Column("after", Text, nullable=False),
    Column("author", Text, nullable=False),
)

# The latest row for a track, or for a crop that has none, stands. Only `stated_id` ever changes.
labels = entity(
    "labels",
    link("crop_id", "crops", index=True),
    link("track_id", "tracks", optional=True, index=True),
    link("identity_id", "identities", optional=True, index=True),  # null withdraws the label
    Column("previous_id", ID, ForeignKey("identities.id", ondelete="SET NULL"), index=True),
    Column("cause", Text, nullable=False),
    Column("stated_id", ID, index=True),  # the identity that someone gave it, apart from answers
    Column("author", Text, nullable=False),
)

# Of the rows for two tracks that are not undone, the latest stands, with those just before it that
# agree. Only those two marks ever change.
pairs = entity(
    "pairs",
    link("first_id", "crops", index=True),
    link("second_id", "crops", index=True),
    Column("low", BigInteger, nullable=False),  # the crops' sightings, in order
    Column("high", BigInteger, nullable=False, index=True),
    Index(None, "low", "high"),
    Column("stands", Boolean, nullable=False, default=True),
    Column("undone", Boolean, nullable=False, server_default=false()),
    Column("cause", Text, nullable=False, server_default="label"),
    Column("same", Boolean),  # null is unsure, and withdraws an earlier answer
    Column("author", Text, nullable=False),
)

suggestions = entity(
    "suggestions",
    link("release_id", "releases"),
    link("first_id", "crops", index=True),
    link("second_id", "crops", index=True),
    Column("strength", Float, nullable=False),
    Index(None, "release_id", "strength"),
)

questions = entity(
    "questions",
    link("release_id", "releases"),
    link("first_id", "crops", index=True),
    link("second_id", "crops", index=True),
    Column("kind", Text, nullable=False),
    Column("holder", Text),
    Column("held_at", Instant),
    Column("pair_id", ID),  # its answer
    # Whether other answers have settled it. A page may still be showing it.
    Column("withdrawn", Boolean, nullable=False, server_default=false()),
    Index(None, "holder", "pair_id"),
    Index(None, "pair_id", "release_id"),
)
