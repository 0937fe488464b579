"""Write the audit log, with one sync for all the records that are waiting."""

import atexit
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
RETRY_SECONDS = 1
_MOST_UNWRITTEN = 10_000


class AuditWriter:
    """Keeps searches working while the journal cannot be written, as when the disk is full.

    Records then go to the process's log and wait in memory. Writing them is tried again every
    second, and once more when the process exits.
    """

    def __init__(self, database: Database) -> None:
        self._database, self._writing = database, threading.Lock()
        self._waiting: deque[journal.Draft] = deque()
        self._retry: threading.Timer | None = None

    def record(self, actor: str, action: Action, details: Mapping[str, object]) -> None:
        """Add a record. This raises StoreUnavailableError only if too many are already waiting."""
        given = {name: value for name, value in details.items() if value not in (None, "", [])}
        text = json.dumps(given, default=str, separators=(",", ":"))
        draft = (now().isoformat(), actor, action, text)
        self._waiting.append(draft)
        with self._writing:
            if not (error := self._write_waiting()):
                return
            if len(self._waiting) > _MOST_UNWRITTEN and draft in self._waiting:
                self._waiting.remove(draft)
                raise error
        with suppress(OSError):  # The process's log may be on the same full disk.
            about = {"actor": actor, "action": action, "details": text}
            structlog.get_logger().error("not yet audited", **about, cause=str(error))

    def flush(self) -> None:
        """Write the records that are waiting, if the journal now takes them."""
        with self._writing:
            self._write_waiting()

    def _write_waiting(self) -> StoreUnavailableError | None:
        """Write every waiting record, or else keep them, arrange a retry and return the cause."""
        if self._retry:
            self._retry.cancel()
            self._retry = None
            atexit.unregister(self.flush)
        drafts = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            if drafts:
                with self._database.begin() as connection:
                    journal.append(connection, drafts)
        except StoreUnavailableError as error:
            self._waiting.extendleft(reversed(drafts))
            self._retry = threading.Timer(RETRY_SECONDS, self.flush)
            self._retry.daemon = True
            atexit.register(self.flush)
            with suppress(RuntimeError):  # No thread can start while the process is exiting.
                self._retry.start()
            return error
        return None
