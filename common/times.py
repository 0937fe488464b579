"""Read a time as a person or a camera wrote it, without guessing."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo

from dateutil import parser, tz

from spred_reid.common.errors import InvalidInputError

_EPOCH = re.compile(r"(?P<seconds>\d{9,10}([.,]\d+)?)|\d{13}", re.ASCII)
_SERIAL = re.compile(r"\d{5}([.,]\d+)?")
_EXIF = re.compile(r"^(\d{4}):(\d\d):(\d\d) ")
_LONGEST = 100
_REMEDY = "Write it like 2027-01-31T14:05:00+01:00."


def parse_time(text: str, zone: tzinfo, *, end_of_day: bool = False) -> datetime:
    """Read ISO 8601, epoch seconds or milliseconds, or a local spelling, and return it in UTC.

    A time that names no zone is in `zone`. A date alone is the first moment of its day, or with
    `end_of_day` the last.
    """
    text = text.strip()
    if epoch := _EPOCH.fullmatch(text):
        seconds = float(text.replace(",", ".")) / (1 if epoch["seconds"] else 1000)
        return datetime.fromtimestamp(seconds, UTC)
    if _SERIAL.fullmatch(text):
        raise InvalidInputError(f"The time {text!r} is a spreadsheet's count of days. {_REMEDY}")
    try:
        time, has_hour = _read(text, zone)
        time = time.replace(tzinfo=time.tzinfo or zone)
        if end_of_day and not has_hour:
            # Where the clocks go back at midnight, the day ends with the second 23:59.
            time = time.replace(hour=23, minute=59, second=59, microsecond=999_999, fold=1)
        elif has_hour and time.utcoffset() != time.replace(fold=1).utcoffset():
            raise InvalidInputError(
                f"The time {text!r} is ambiguous: in {zone} the clocks changed then. {_REMEDY}"
            )
        return time.astimezone(UTC)
    except (ValueError, ArithmeticError) as error:
        raise InvalidInputError(
            f"{text[:_LONGEST]!r} is not a time ({error}). {_REMEDY}"
        ) from error


def _read(text: str, zone: tzinfo) -> tuple[datetime, bool]:
    """Return the time, and whether the text gives an hour."""
    if len(text) > _LONGEST:
        raise ValueError("it is too long")
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), datetime.min.time()), False
    try:
        return datetime.fromisoformat(text), True
    except ValueError:
        # dateutil takes GMT+2 for two hours behind, and a camera's 2027:01:31 for a time of day.
        plain = _EXIF.sub(r"\1-\2-\3 ", re.sub(r"(GMT|UTC)(?=[+-])", "", text))
    # Two readings that fill gaps and order the date differently agree only on a clear time.
    first, second = (
        parser.parse(plain, default=default, dayfirst=swap, yearfirst=swap, tzinfos=_zone_of)
        for default, swap in (
            (datetime(2000, 1, 1, tzinfo=zone), False),
            (datetime(2004, 3, 2, 1, tzinfo=zone), not re.match(r"\d{4}", text)),
        )
    )
    has_hour = first.hour == second.hour
    if first != second.replace(hour=first.hour):
        raise InvalidInputError(
            f"The time {text!r} is ambiguous: day, month or year could swap, or is missing. "
            f"{_REMEDY} For a manifest, giving the date order also does."
        )
    return first, has_hour


def _zone_of(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return tz.tzoffset(None, offset)
    if name:
        raise ValueError(f"the zone {name} could mean several offsets")
    return None


def now() -> datetime:
    return datetime.now(UTC)
