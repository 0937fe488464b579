"""When an update must be over: a length such as 90m or 2h, or a time of day such as 06:00."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated

from cronsim import CronSim
from pydantic import AfterValidator

_SPELLING = re.compile(
    r"(?P<length>[0-9]{1,5}(\.[0-9]+)?) ?(?P<unit>[smh])"
    r"|(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])"
)
_SECONDS = {"s": 1, "m": 60, "h": 3600}


def resolve(deadline: str, start: datetime, zone: tzinfo) -> datetime:
    """For an update that starts then. A time of day is its next occurrence in that zone."""
    parts = _parse(deadline)
    if parts["unit"]:
        seconds = float(parts["length"]) * _SECONDS[parts["unit"]]
        return start.astimezone(UTC) + timedelta(seconds=seconds)
    return next(CronSim(f"{parts['minute']} {parts['hour']} * * *", start.astimezone(zone)))


def _parse(deadline: str) -> re.Match[str]:
    if parts := _SPELLING.fullmatch(deadline.strip().lower()):
        return parts
    raise ValueError("write a length such as 90m or 2h, or a time of day such as 06:00")


Deadline = Annotated[str, AfterValidator(lambda text: _parse(text)[0])]
