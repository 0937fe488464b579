"""Read a time as a person or a camera wrote it, without guessing."""

import re
from datetime import UTC, datetime, tzinfo

from dateutil import parser, tz

from spred_reid.catalog.errors import InvalidInputError

_EPOCH = re.compile(r"(?P<seconds>\d{9,10}(\.\d+)?)|\d{13}")
_REMEDY = "Write it like 2027-01-31T14:05:00+01:00."


def parse_time(text: str, zone: tzinfo) -> datetime:
    """ISO 8601, epoch seconds or milliseconds, or a local spelling; in `zone` if it names none."""
    text = text.strip()
    if epoch := _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(float(text) / (1 if epoch["seconds"] else 1000), UTC)
    # Two readings that fill gaps and order the date differently agree only on a clear time.
    unsure = not re.match(r"\d{4}", text)
    plain = re.sub(r"(GMT|UTC)(?=[+-])", "", text)  # dateutil takes GMT+2 for two hours behind
    try:
        first, second = (
            parser.parse(plain, default=default, dayfirst=swap, yearfirst=swap, tzinfos=_zone_of)
            for default, swap in (
                (datetime(2000, 1, 1, tzinfo=zone), False),
                (datetime(2004, 3, 2, tzinfo=zone), unsure),
            )
        )
        if first == second:
            return first.replace(tzinfo=first.tzinfo or zone).astimezone(UTC)
    except (ValueError, ArithmeticError) as error:
        raise InvalidInputError(f"{text!r} is not a time ({error}). {_REMEDY}") from error
    raise InvalidInputError(
        f"The time {text!r} is ambiguous: day, month or year could swap, or is missing. {_REMEDY}"
    )


def _zone_of(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return tz.tzoffset(None, offset)
    if name:
        raise ValueError(f"the zone {name} could mean several offsets")
    return None
