"""The tables of retention."""

from sqlalchemy import BigInteger, Column, Float, Table, Text

from spred_reid.catalog.tables.base import Instant, link, metadata
from spred_reid.catalog.tables.of_upkeep import head

# The last trusted reading of the clock, and the newest crop at that moment. A new catalogue
# starts with the time alone.
head.append_column(Column("clock_at", Instant))
head.append_column(Column("clock_boot", Text))
head.append_column(Column("clock_uptime", Float))
head.append_column(Column("clock_crop_id", BigInteger))

# When each camera last lost a crop that was already past retention as it arrived.
late_cameras = Table(
    "late_cameras",
    metadata,
    link("camera_id", "cameras", key=True),
    Column("at", Instant, nullable=False),
)
