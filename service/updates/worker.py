"""Run the updates that servers have queued, on a machine of its own."""

import time
from typing import NoReturn

import structlog

from spred_reid.catalog import updates
from spred_reid.service import updater
from spred_reid.service.installation import Installation
from spred_reid.service.storage import scratch
from spred_reid.service.updates import runner

_POLL = 1.0  # seconds
_AFTER_FAILURE = 5.0
_log = structlog.get_logger()


def work(installation: Installation) -> NoReturn:
    """Any number of workers may wait; one update runs at a time."""
    runner.lower_priority()
    _log.info("waiting for updates")
    while True:
        time.sleep(_POLL)
        try:
            scratch.tidy(installation)
            if update_id := _claim(installation):
                updater.run_logged(installation, update_id)
        except Exception:
            _log.exception("the worker failed; going on")
            time.sleep(_AFTER_FAILURE)


def _claim(installation: Installation) -> int | None:
    with installation.database.read() as connection:
        if not updates.unclaimed(connection):
            return None
    with installation.database.write() as connection:
        return updates.claim(connection)
