"""Store the last trusted reading of the clock. Crops expire and holds end by it."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, func, select, update

from spred_reid.catalog.tables import crops, head


class Reading(NamedTuple):
    at: datetime
    boot: str | None
    """The id of the boot during which it was taken, if the kernel tells."""
    uptime: float | None
    """The seconds since that boot, which setting the clock does not change."""


def trusted(connection: Connection) -> Reading:
    query = select(head.c.clock_at, head.c.clock_boot, head.c.clock_uptime)
    return Reading(*connection.execute(query).one())


def trust(connection: Connection, reading: Reading) -> None:
    connection.execute(
        update(head).values(
            clock_at=reading.at,
            clock_boot=reading.boot,
            clock_uptime=reading.uptime,
            clock_crop_id=select(func.coalesce(func.max(crops.c.id), 0)).scalar_subquery(),
        )
    )


def redate_arrivals(
    connection: Connection, *, outside: tuple[datetime, datetime], to: datetime
) -> None:
    """Correct the arrival time of crops that came since the trusted reading, if it is outside."""
    newer = crops.c.id > select(head.c.clock_crop_id).scalar_subquery()
    misdated = ~crops.c.created_at.between(*outside)
    connection.execute(update(crops).where(newer, misdated).values(created_at=to))
