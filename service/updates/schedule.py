"""When the nightly update is due.

Times follow Debian's cron across daylight saving: an hour that is skipped runs just after the
change, and an hour that is repeated runs once.
"""

from datetime import UTC, datetime, timedelta

from cronsim import CronSim

from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings


def next_due(settings: Settings, after: datetime) -> datetime | None:
    """The first scheduled time later than `after`; None when the schedule is off."""
    if settings.schedule == "off":
        return None
    for due in CronSim(settings.schedule, after.astimezone(settings.timezone)):
        if due.timestamp() > after.timestamp():  # local times do not order a repeated hour
            return due
    return None


def last_due(settings: Settings, now: datetime) -> datetime:
    """The latest scheduled time up to `now`: the same in every process woken for it."""
    start = (now + timedelta(seconds=1)).astimezone(settings.timezone)
    return next(CronSim(settings.schedule, start, reverse=True)).astimezone(UTC)


def warnings(installation: Installation) -> list[str]:
    """Return what `/status` should warn of."""
    return []
