"""Decide whether the wall clock can be believed, since crops expire and holds end by it.

Each reading is compared with the last trusted one, which the catalogue keeps. While the machine
stays up, its uptime says how much time has really passed. After a reboot, or on another machine,
a jump cannot be told from downtime, so only a short gap is believed.
"""

from datetime import datetime, timedelta
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import clock
from spred_reid.catalog.clock import Reading
from spred_reid.common.times import now
from spred_reid.service.installation import Installation

BOOT_ID, UPTIME = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/uptime")
_DRIFT = timedelta(hours=2)  # covers a clock that was set wrongly for daylight saving
_DOWNTIME = timedelta(days=3)  # covers a machine that is switched off for a weekend
_SHARE_OF_RETENTION = 0.1  # the most that a jump mistaken for downtime may cost a crop


class Confirmation(BaseModel):
    at: datetime
    """The time that is now trusted."""
    previous: datetime


def advance(installation: Installation) -> datetime | None:
    """Trust the present time and return it, or return None if the clock has jumped."""
    with installation.database.write() as connection:
        last, reading = clock.trusted(connection), _read()
        if _jump(last, reading, installation.settings.retention_days):
            return None
        _trust(connection, last, reading)
    return reading.at


def believed(installation: Installation) -> datetime:
    """Return the present time, or the last trusted one if the clock has jumped."""
    with installation.database.read() as connection:
        last, reading = clock.trusted(connection), _read()
    return last.at if _jump(last, reading, installation.settings.retention_days) else reading.at


def confirm(installation: Installation) -> Confirmation:
    """Trust the present time on an admin's word, however far it has jumped."""
    with installation.database.write() as connection:
        last, reading = clock.trusted(connection), _read()
        _trust(connection, last, reading)
        installation.record("clock confirmed", at=reading.at, previous=last.at)
    return Confirmation(at=reading.at, previous=last.at)


def warning(installation: Installation) -> str | None:
    """Describe the jump and its remedy, or return None if the clock is plausible."""
    with installation.database.read() as connection:
        last, reading = clock.trusted(connection), _read()
    if not (jump := _jump(last, reading, installation.settings.retention_days)):
        return None
    hours = abs(jump) / timedelta(hours=1)
    length = f"{hours:.0f} hours" if hours < 48 else f"{hours / 24:.0f} days"
    shown = reading.at.astimezone(installation.settings.timezone)
    return (
        f"The clock says {shown:%Y-%m-%d %H:%M %Z}, which is {length} "
        f"{'ahead of' if jump > timedelta() else 'behind'} the last time that could be trusted. "
        "Expiry is paused, and holds stay in force. Correct the clock; or if it is right, "
        "run `spred-reid expire --confirm-clock`."
    )


def _read() -> Reading:
    try:
        return Reading(now(), BOOT_ID.read_text().strip(), float(UPTIME.read_text().split()[0]))
    except OSError:  # Only Linux has these files.
        return Reading(now(), None, None)


def _jump(last: Reading, reading: Reading, retention_days: float | None) -> timedelta | None:
    """Return how far the clock has moved beyond the time known to have passed, if implausible."""
    moved, allowed = reading.at - last.at, _DRIFT
    if reading.boot == last.boot and reading.uptime is not None and last.uptime is not None:
        moved -= timedelta(seconds=reading.uptime - last.uptime)
    elif retention_days:
        allowed = max(_DRIFT, min(_DOWNTIME, timedelta(days=retention_days * _SHARE_OF_RETENTION)))
    else:
        allowed = _DOWNTIME
    return None if -_DRIFT <= moved <= allowed else moved


def _trust(connection: Connection, last: Reading, reading: Reading) -> None:
    # A crop that came between two trusted readings arrived between them, whatever the clock
    # said then. The later reading is the safe guess, because it never expires the crop early.
    earlier, later = sorted([last.at, reading.at])
    clock.redate_arrivals(connection, outside=(earlier - _DRIFT, later + _DRIFT), to=later)
    clock.trust(connection, reading)
