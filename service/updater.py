"""The process that runs one queued update: its id is the argument, the settings come on stdin."""

import json
import sys

import structlog

from spred_reid.common.errors import ReidError
from spred_reid.service.installation import Installation
from spred_reid.service.logs import configure_logs
from spred_reid.service.settings import Settings
from spred_reid.service.updates import runner


def run_logged(installation: Installation, update_id: int) -> bool:
    """Whether it ran to an outcome."""
    log = structlog.get_logger().bind(update=update_id)
    try:
        result = runner.run(installation, update_id, note=log.info)
    except (ReidError, ConnectionError) as error:
        log.error("update failed", reason=str(error))
        return False
    log.info("update done", outcome=result.outcome, release=result.release, reason=result.reason)
    return True


if __name__ == "__main__":
    runner.lower_priority()
    configure_logs()
    sys.exit(not run_logged(Installation(Settings(**json.load(sys.stdin))), int(sys.argv[1])))
