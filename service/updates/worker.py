"""The processes that run queued updates: a worker, or a server's child for a single update.

The child gets the update's id as its argument, and the settings on standard input.
"""

import json
import sys
import time
from typing import NoReturn

import structlog

from spred_reid.catalog import updates
from spred_reid.common.errors import ReidError
from spred_reid.service.installation import Installation
from spred_reid.service.logs import configure_logs
from spred_reid.service.settings import Settings
from spred_reid.service.storage import scratch
from spred_reid.service.updates import runner

_POLL = 1.0  # seconds
_AFTER_FAILURE = 5.0
_log = structlog.get_logger()


def work(installation: Installation) -> NoReturn:
    """Run queued updates for ever. Any number of workers may wait, but one works at a time."""
    runner.lower_priority()
    _log.info("waiting for updates")
    while True:
        time.sleep(_POLL)
        try:
            scratch.tidy(installation)
            if update_id := _claim(installation):
                run_logged(installation, update_id)
        except Exception:
            _log.exception("the worker failed; going on")
            time.sleep(_AFTER_FAILURE)


def _claim(installation: Installation) -> int | None:
    with installation.database.read() as connection:
        if not updates.unclaimed(connection):
            return None
    with installation.database.write() as connection:
        return updates.claim(connection)


def run_logged(installation: Installation, update_id: int) -> bool:
    """Run an update, log how it ended, and return whether it reached an outcome."""
    log = structlog.get_logger().bind(update=update_id)
    try:
        result = runner.run(installation, update_id, note=log.info)
    except ReidError as error:
        log.error("update failed", reason=str(error))
        return False
    log.info("update done", outcome=result.outcome, release=result.release, reason=result.reason)
    return True


if __name__ == "__main__":
    runner.lower_priority()
    configure_logs()
    sys.exit(not run_logged(Installation(Settings(**json.load(sys.stdin))), int(sys.argv[1])))
