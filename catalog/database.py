"""Connections to the catalogue, the numbering of its changes, and locks among its users."""

import hashlib
import sqlite3
import time
import weakref
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, Self

from filelock import FileLock, Timeout
from sqlalchemy import (
    URL,
    Connection,
    Table,
    create_engine,
    event,
    exc,
    func,
    insert,
    inspect,
    select,
    text,
    update,
)
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.pool import PoolProxiedConnection, QueuePool

from spred_reid.catalog import scope
from spred_reid.catalog.tables import REVISION, head
from spred_reid.common.errors import ReidError, StoreUnavailableError

PER_STATEMENT = 2000
"""Few enough rows for one statement's parameters, or for one short transaction."""
_HEAD = select(head.c.change, head.c.release_id, head.c.name)
_NEWER = "The catalogue was written by a newer spred-reid. Upgrade this one."
_SQLITE_OUTAGES = {
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CORRUPT),
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB),
}


class Head(NamedTuple):
    change: int
    release_id: int | None
    name: str
    """Of this catalogue. A restore changes it."""


class _Pool(QueuePool):
    def connect(self) -> PoolProxiedConnection:
        try:
            return super().connect()
        except exc.TimeoutError as error:
            raise StoreUnavailableError(
                "Every connection to the database is in use. Try again, or add a server."
            ) from error


class Database:
    """SQLite or PostgreSQL. One that cannot be reached raises StoreUnavailableError."""

    def __init__(self, url: URL) -> None:
        self.embedded = url.get_backend_name() == "sqlite"
        self._engine = create_engine(
            url if self.embedded else url.set(query={"connect_timeout": "10", **url.query}),
            poolclass=_Pool,
            pool_size=8,
            # PostgreSQL allows 100 connections by default, and all processes share them.
            max_overflow=-1 if self.embedded else 12,
            pool_pre_ping=not self.embedded,
            hide_parameters=True,  # errors are logged, and parameters hold names and vectors
        )
        if self.embedded:
            if not (path := Path(str(url.database))).exists():
                path.touch(mode=0o600)  # which SQLite gives its other files too
            event.listen(self._engine, "connect", _configure_sqlite)
        event.listen(self._engine, "handle_error", _name_outage)
        weakref.finalize(self, self._engine.dispose)

    def limited_to(self, sites: Collection[str] | None) -> Self:
        if sites is None:
            return self
        limited = copy(self)
        limited._engine = self._engine.execution_options(**{scope.OPTION: sites})
        return limited

    def read(self) -> Connection:
        """A connection on which each statement sees all that was committed before it."""
        return self._engine.connect()

    def begin(self) -> AbstractContextManager[Connection]:
        """A transaction that no index needs to follow."""
        return self._engine.begin()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is the next change.

        It locks the head row until it ends, so writers take turns, and ids and change numbers
        become visible in order. Keep it short.
        """
        with self._engine.begin() as connection:
            connection.execute(update(head).values(change=head.c.change + 1))
            yield connection

    def head(self) -> Head:
        with self.read() as connection:
            return read_head(connection)

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """Gives whether it was got. It binds every thread and host, and dies with its holder."""
        if not self.embedded:
            key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
            take = func.pg_advisory_xact_lock if wait else func.pg_try_advisory_xact_lock
            with self._engine.begin() as connection:
                yield connection.scalar(select(take(key))) is not False
            return
        file = FileLock(Path(str(self._engine.url.database)).with_name("locks") / name)
        try:
            held = file.acquire(blocking=wait)
        except Timeout:
            yield False
        else:
            with held:
                yield True

    def revision(self) -> str | None:
        with self.read() as connection:
            if not inspect(connection).has_table("alembic_version"):
                return None
            found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
        return found

    def open(self, *, outdated_too: bool) -> None:
        """Create a new catalogue; refuse one that is newer than this code, or needs migrating."""
        if (found := self.revision()) is None:
            self.migrate()
        elif found > REVISION:
            raise ReidError(_NEWER)
        elif found < REVISION and not outdated_too:
            raise ReidError("The catalogue is from an older spred-reid. Run `spred-reid migrate`.")

    def migrate(self, to: str = REVISION) -> None:
        from alembic import command  # which takes a quarter of a second
        from alembic.config import Config

        if (self.revision() or "") > REVISION:
            raise ReidError(_NEWER)
        config = Config()
        scripts = str(files("spred_reid.migrations"))
        config.set_main_option("script_location", scripts.replace("%", "%%"))
        with self.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, to)

    def scrub(self, seconds: float) -> bool:
        """Empty SQLite's log, which holds deleted bytes. False if reads kept it open that long."""
        if not self.embedded:
            return True
        deadline = time.monotonic() + seconds
        with self.read() as connection:
            connection.detach()
            connection.exec_driver_sql("PRAGMA busy_timeout = 200")  # writers wait while it does
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.2)
        return True

    def fault(self) -> str | None:
        """What is wrong with an SQLite file, if anything."""
        with self.read() as connection:
            found = connection.scalar(text("PRAGMA quick_check(1)")) if self.embedded else "ok"
        return None if found == "ok" else str(found)

    def close(self) -> None:
        self._engine.dispose()


def read_head(connection: Connection) -> Head:
    return Head(*connection.execute(_HEAD).one())


def ensure(connection: Connection, table: Table, **values: Any) -> int:
    """The id of the row with these values, which is created if need be. Needs `write`."""
    found: int | None = connection.scalar(select(table.c.id).filter_by(**values))
    return found or int(
        connection.execute(insert(table).returning(table.c.id), values).scalar_one()
    )


def _name_outage(context: ExceptionContext) -> None:
    error, cause = context.original_exception, str(context.original_exception).partition("\n")[0]
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in _SQLITE_OUTAGES:
        raise StoreUnavailableError(
            f"The catalogue cannot be used: {cause}. "
            "Check SPRED_HOME's free space and permissions, then run `spred-reid doctor`."
        )
    lost = context.is_disconnect or context.connection is None
    if not context.is_pre_ping and (
        lost or (getattr(error, "sqlstate", "") or "").startswith("53")
    ):
        raise StoreUnavailableError(
            f"The database cannot be used: {cause}. "
            "Check that it is running and has room, and SPRED_DATABASE_URL."
        )


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    for pragma in (
        "busy_timeout = 60000",
        "journal_mode = WAL",
        "synchronous = FULL",
        "cache_size = -16000",  # KiB: room for the index pages that a large write touches
        "foreign_keys = ON",
        "secure_delete = ON",
    ):
        connection.execute(f"PRAGMA {pragma}")
