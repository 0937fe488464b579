"""Write the audit log: one sync for all the records that are waiting."""

import json
import threading
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

import structlog

from spred_reid.catalog import journal
from spred_reid.catalog.database import Database
from spred_reid.common.errors import StoreUnavailableError
from spred_reid.common.times import now

Action = Literal[
    "searched", "viewed", "exported", "labelled", "erased", "expired", "held", "lifted", "promoted",
    "rolled back", "pruned", "key created", "key revoked", "signed in", "backed up", "restored",
    "set aside", "let in", "camera changed", "update started", "update cancelled", "forced",
    "calibrated", "clock confirmed",
]  # fmt: skip
_MOST_UNWRITTEN = 10_000


class AuditWriter:
    """Search goes on when the disk is full: records then wait in memory, and go to the log too."""

    def __init__(self, database: Database) -> None:
        self._database, self._writing = database, threading.Lock()
        self._waiting: deque[journal.Draft] = deque()

    def record(self, actor: str, action: Action, details: Mapping[str, object]) -> None:
        given = {name: value for name, value in details.items() if value not in (None, "", [])}
        text = json.dumps(given, default=str, separators=(",", ":"))
        self._waiting.append((now().isoformat(), actor, action, text))
        with self._writing:
            drafts = [self._waiting.popleft() for _ in range(len(self._waiting))]
            try:
                if drafts:
                    with self._database.begin() as connection:
                        journal.append(connection, drafts)
            except StoreUnavailableError as error:
                self._waiting.extendleft(reversed(drafts[:_MOST_UNWRITTEN]))
                if len(drafts) > _MOST_UNWRITTEN:
                    raise
                with suppress(OSError):  # the log may be on the same disk
                    about = {"actor": actor, "action": action, "details": text}
                    structlog.get_logger().error("not yet audited", **about, cause=str(error))
