"""The process that runs one queued update: its id is the argument, the settings come on stdin."""

import json
import sys

import structlog

from spred_reid.catalog.errors import ReidError
from spred_reid.service import update
from spred_reid.service.installation import Installation
from spred_reid.service.logs import configure_logs
from spred_reid.service.settings import Settings


def main(update_id: int) -> int:
    update.lower_priority()
    configure_logs()
    log = structlog.get_logger().bind(update=update_id)
    installation = Installation(Settings(**json.load(sys.stdin)))
    try:
        result = update.run(installation, update_id, note=log.info)
    except ReidError as error:
        log.error("update failed", reason=str(error))
        return 1
    log.info("update done", outcome=result.outcome, release=result.release, reason=result.reason)
    return 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
