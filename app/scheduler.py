"""Run the nightly update and the upkeep jobs. Every process may try; the catalogue lets one act."""

import ctypes
import platform
import threading
from collections.abc import Callable
from functools import partial

import structlog

from spred_reid.service.installation import Installation
from spred_reid.service.operations import recovery, webhooks
from spred_reid.service.privacy import retention
from spred_reid.service.updates import schedule

_log = structlog.get_logger()


class Scheduler:
    """Repeats each job in a thread of its own.

    Pauses are measured on the monotonic clock. A job that was planned for a time of day would
    fall silent for as long as the clock had once been ahead.
    """

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def every(self, seconds: float, job: Callable[[], object]) -> None:
        """Run a job now, and again that many seconds after each run ends."""
        thread = threading.Thread(target=self._repeat, args=[seconds, job], daemon=True)
        self._threads.append(thread)
        thread.start()

    def shutdown(self) -> None:
        """Start no more runs, and wait for those that have begun."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def _repeat(self, seconds: float, job: Callable[[], object]) -> None:
        while not self._stopping.is_set():
            try:
                job()
            except Exception:
                _log.exception("a background job failed; it will run again")
            self._stopping.wait(seconds)


def start_scheduler(installation: Installation, *, nightly: bool = True) -> Scheduler:
    scheduler = Scheduler()
    if nightly and installation.settings.schedule != "off":
        scheduler.every(2, schedule.Nightly(installation).tick)
    scheduler.every(10, partial(recovery.resume, installation))
    scheduler.every(600, partial(retention.apply, installation))
    scheduler.every(10, release_memory)
    if installation.settings.webhook_url:
        scheduler.every(5, partial(webhooks.deliver, installation))
    return scheduler


def release_memory() -> None:
    """Return freed memory to the system. Otherwise glibc keeps a model's worth for each thread."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
