"""Work out when the nightly update is due, and start it once for each such time.

Times follow Debian's cron across daylight saving: an hour that is skipped runs just after the
change, and an hour that is repeated runs once.
"""

from datetime import UTC, datetime, timedelta

import structlog
from cronsim import CronSim
from sqlalchemy import Connection

from spred_reid.catalog import batches, keys, updates
from spred_reid.common.errors import ConflictError
from spred_reid.common.times import now
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings
from spred_reid.service.updates import requests
from spred_reid.service.updates.options import Options

_OVERDUE = timedelta(minutes=1)
_log = structlog.get_logger()


class Nightly:
    """Starts the update for the latest scheduled time, if nobody has yet.

    It compares the clock with the catalogue at every tick and plans nothing ahead. So it catches
    up after a stop or a suspension, and a clock that was wrong for a while cannot silence it.
    """

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._due_at_start = last_due(installation.settings, now())

    def tick(self) -> None:
        installation, moment = self._installation, now()
        due = last_due(installation.settings, moment)
        self._free_next_time(moment)
        with installation.database.read() as connection:
            waiting = updates.latest(connection, state="queued")
            if updates.latest(connection, scheduled_for=due) or (waiting and not waiting.abandoned):
                return
            if due == self._due_at_start and not in_use_before(connection, due):
                return  # A new installation has missed nothing.
        try:
            update_id = requests.start(installation, Options(), due)
        except ConflictError as error:
            _log.info("scheduled update left to another", reason=str(error))
        else:
            _log.info("scheduled update started", update=update_id, scheduled_for=due.isoformat())

    def _free_next_time(self, moment: datetime) -> None:
        """An update that ran while the clock was ahead must not stand in for the one to come."""
        database, upcoming = (
            self._installation.database,
            next_due(self._installation.settings, moment),
        )
        if upcoming is None or upcoming < moment + updates.CLOCK_SKEW:
            return  # Another server, whose clock is a little ahead, may have started it.
        with database.read() as connection:
            premature = updates.latest(connection, scheduled_for=upcoming)
        if premature:
            with database.write() as connection:
                updates.unschedule(connection, premature.id)


def next_due(settings: Settings, after: datetime) -> datetime | None:
    """Return the first scheduled time later than `after`, or None when the schedule is off."""
    if settings.schedule == "off":
        return None
    for due in CronSim(settings.schedule, after.astimezone(settings.timezone)):
        if due.timestamp() > after.timestamp():  # Local times cannot order a repeated hour.
            return due
    return None


def last_due(settings: Settings, moment: datetime) -> datetime:
    """Return the latest scheduled time up to `moment`. Every server finds the same one."""
    start = (moment + timedelta(seconds=1)).astimezone(settings.timezone)
    return next(CronSim(settings.schedule, start, reverse=True)).astimezone(UTC)


def in_use_before(connection: Connection, due: datetime) -> bool:
    """Return whether the installation already had a key or a batch at a scheduled time."""
    return keys.any_before(connection, due) or batches.any_before(connection, due)


def warnings(installation: Installation) -> list[str]:
    """Warn of a scheduled update that is overdue. A site-limited caller sees nothing of updates."""
    settings = installation.settings
    if settings.schedule == "off" or installation.sites:
        return []
    due = last_due(settings, now())
    with installation.database.read() as connection:
        started = updates.latest(connection, scheduled_for=due)
        if started or now() < due + _OVERDUE or not in_use_before(connection, due):
            return []
    return [
        f"The update scheduled for {due.astimezone(settings.timezone):%Y-%m-%d %H:%M %Z} has not "
        "started. A running server starts it as soon as no other update is waiting; "
        "if this warning stays, look at GET /updates and the server's log."
    ]
