"""The tables of sites, and of their cameras and batches."""

from sqlalchemy import (
    Boolean,
    Column,
    Text,
    UniqueConstraint,
)

from spred_reid.catalog.tables.base import entity, link

sites = entity("sites", Column("name", Text, nullable=False, unique=True))

cameras = entity(
    "cameras",
    link("site_id", "sites"),
    Column("name", Text, nullable=False),
    Column("sends_as", Text, nullable=False),
    Column("disabled", Boolean, nullable=False, default=False),
    UniqueConstraint("site_id", "name"),
)

batches = entity(
    "batches",
    link("site_id", "sites"),
    Column("name", Text, nullable=False),
    Column("use", Text, nullable=False),
    Column("set_aside", Boolean, nullable=False, default=False),  # by an admin, as a whole
    # If names were unique across sites, an upload would reveal which ones another site uses.
    UniqueConstraint("name", "site_id"),
)
