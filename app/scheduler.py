"""The nightly job and the chores. Every process schedules them; the catalogue lets one act."""

import ctypes
import platform
from datetime import datetime

import structlog
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from spred_reid.common.errors import ConflictError
from spred_reid.common.times import now
from spred_reid.service.installation import Installation
from spred_reid.service.operations import recovery, webhooks
from spred_reid.service.privacy import retention
from spred_reid.service.settings import Settings
from spred_reid.service.updates import requests, schedule
from spred_reid.service.updates.options import Options

_log = structlog.get_logger()


class Nightly(BaseTrigger):  # type: ignore[misc]
    """Standard cron. APScheduler's own counts weekdays from Monday, and fires twice in autumn."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime | None:
        return schedule.next_due(self._settings, previous or now)


def start_scheduler(installation: Installation, *, nightly: bool = True) -> BackgroundScheduler:
    scheduler = BackgroundScheduler(timezone=installation.settings.timezone)
    if nightly and installation.settings.schedule != "off":
        trigger = Nightly(installation.settings)
        # However late a busy or suspended machine wakes, the job runs, and once.
        scheduler.add_job(fire, trigger, [installation], coalesce=True, misfire_grace_time=None)
    often = {"args": [installation], "coalesce": True, "misfire_grace_time": None}
    scheduler.add_job(recovery.resume, "interval", seconds=10, next_run_time=now(), **often)
    scheduler.add_job(retention.apply, "interval", minutes=10, next_run_time=now(), **often)
    scheduler.add_job(release_memory, "interval", seconds=10, misfire_grace_time=None)
    if installation.settings.webhook_url:
        scheduler.add_job(webhooks.deliver, "interval", seconds=5, **often)
    scheduler.start()
    return scheduler


def fire(installation: Installation) -> None:
    due = schedule.last_due(installation.settings, now())
    try:
        _log.info("scheduled update started", update=requests.start(installation, Options(), due))
    except ConflictError as error:
        _log.info("scheduled update left to another", reason=str(error))


def release_memory() -> None:
    """glibc keeps what each thread has freed, so a server would hold a model's worth per thread."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
