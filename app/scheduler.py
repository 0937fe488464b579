"""Run the nightly update and the upkeep jobs. Every process may try; the catalogue lets one act."""

import ctypes
import logging
import platform
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

import structlog
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from spred_reid.common.times import now
from spred_reid.service.installation import Installation
from spred_reid.service.operations import recovery, webhooks
from spred_reid.service.privacy import retention
from spred_reid.service.updates import decisions, schedule

_LONGEST_WAIT = 1.0  # seconds between looks at the clock, which may be set at any moment
_log = structlog.get_logger()


class Pause(BaseTrigger):  # type: ignore[misc]
    """Fires a fixed time after the last run began.

    APScheduler's own interval trigger would list every run that a jump of the clock had skipped.
    """

    def __init__(self, length: timedelta) -> None:
        self.length = length

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return now + self.length


class Scheduler(BackgroundScheduler):  # type: ignore[misc]
    """Repeats jobs, whatever happens to the clock.

    APScheduler plans by the wall clock, so left alone it would fall silent for as long as the
    clock had once been ahead.
    """

    def __init__(self) -> None:
        # However late a busy or suspended machine wakes, a job that is due runs.
        super().__init__(timezone=UTC, job_defaults={"misfire_grace_time": None})
        # It would warn of each turn that a job misses because its last run is still going.
        logging.getLogger("apscheduler.scheduler").setLevel(logging.ERROR)

    def every(self, seconds: float, job: Callable[[], object]) -> None:
        """Run a job now and then every so many seconds, but never twice at once."""
        self.add_job(_run, Pause(timedelta(seconds=seconds)), [job], next_run_time=now())

    def _process_jobs(self) -> float:
        """Bring back runs that were planned by a clock that was ahead, then start those due."""
        for job in self.get_jobs():
            if job.next_run_time > now() + job.trigger.length:
                with suppress(JobLookupError):  # The scheduler is shutting down.
                    job.modify(next_run_time=now())
        wait: float | None = super()._process_jobs()
        return _LONGEST_WAIT if wait is None else min(wait, _LONGEST_WAIT)


def _run(job: Callable[[], object]) -> None:
    try:
        job()
    except Exception:
        _log.exception("a background job failed; it will run again")


def start_scheduler(installation: Installation, *, nightly: bool = True) -> Scheduler:
    scheduler = Scheduler()
    if nightly and installation.settings.schedule != "off":
        scheduler.every(2, schedule.Nightly(installation).tick)
    scheduler.every(5, partial(decisions.reconsider, installation))
    scheduler.every(10, partial(recovery.resume, installation))
    scheduler.every(600, partial(retention.apply, installation))
    scheduler.every(10, release_memory)
    if installation.settings.webhook_url:
        scheduler.every(5, partial(webhooks.deliver, installation))
    scheduler.start()
    return scheduler


def release_memory() -> None:
    """Return freed memory to the system. Otherwise glibc keeps a model's worth for each thread."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
