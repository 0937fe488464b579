"""An update's right to run, kept alive by a heartbeat that also carries its progress."""

import threading
import time
from collections.abc import Callable
from typing import Self

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from spred_reid.catalog import updates
from spred_reid.catalog.database import Database
from spred_reid.common.errors import (
    CancelledError,
    ConflictError,
    ReidError,
    StoppedError,
    StoreUnavailableError,
)
from spred_reid.common.progress import Report
from spred_reid.common.times import now

_HEARTBEAT = 2.0  # seconds


class Lease:
    """It is held from `acquire` to `finish`, and lapses after `updates.LEASE` without a beat."""

    def __init__(
        self, database: Database, update_id: int, report: Report, note: Callable[[str], None]
    ) -> None:
        self.update_id = update_id
        self._database, self._report, self._note = database, report, note
        self._progress = 0.0
        self._task: str | None = None
        self._stopped: ReidError | None = None
        self._ended = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self._heart.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._heart.join()

    def acquire(self) -> None:
        """Wait until no other update is running."""
        if not self._try_start():
            self.note("Waiting for the update that is running.")
            while not self._try_start():
                time.sleep(_HEARTBEAT)

    def confirm(self, connection: Connection) -> None:
        """Abort a transaction by raising if the lease has lapsed or the update was cancelled."""
        updates.touch(connection, self.update_id)
        self._raise_if_cancelled(connection)

    def until(self, end: float, *, start: float = 0) -> Report:
        """Return a report for tasks that take the update's progress from where it is to `end`."""
        start = max(start, self._progress)

        def report(task: str, done: float, total: float) -> None:
            if self._stopped:
                raise self._stopped
            self._task = task
            self._progress = max(self._progress, start + (end - start) * done / total)
            self._report(task, done, total)

        return report

    def note(self, text: str) -> None:
        self._record(f"{now():%Y-%m-%dT%H:%M:%SZ} {text}\n")
        self._note(text)

    def finish(self, state: updates.State, **values: object) -> None:
        """Record how the update ended, unless that is on record already."""
        with self._database.write() as connection:
            if updates.get(connection, self.update_id).state != "done":
                self.finish_within(connection, state, **values)

    def finish_within(self, connection: Connection, state: updates.State, **values: object) -> None:
        """End the update as part of the caller's transaction."""
        progress = 1 if state == "done" else self._progress
        ending = {"state": state, "finished_at": now(), "progress": progress, "task": None}
        updates.touch(connection, self.update_id, note="", **(ending | values))

    def _raise_if_cancelled(self, connection: Connection) -> None:
        update = updates.get(connection, self.update_id)
        if update.cancelling and update.reason:
            raise StoppedError(update.id, update.reason)
        if update.cancelling:
            raise CancelledError(update.id)

    def _try_start(self) -> bool:
        with self._database.write() as connection:
            self.confirm(connection)
            return updates.try_start(connection, self.update_id)

    def _record(self, note: str = "", /, **values: object) -> None:
        with self._database.write() as connection:
            updates.touch(connection, self.update_id, note=note, **values)

    def _beat(self) -> None:
        while not self._ended.wait(_HEARTBEAT):
            try:
                self._record(progress=self._progress, task=self._task)
                with self._database.read() as connection:
                    self._raise_if_cancelled(connection)
            except CancelledError as error:
                self._stopped = error  # The lease is kept until the work has really stopped.
            except OperationalError, StoreUnavailableError:
                continue  # The lease outlasts many missed beats.
            except ConflictError as error:
                self._stopped = error
                return
