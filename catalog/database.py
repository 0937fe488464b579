"""Connections to the catalogue, the numbering of its changes, and locks among its users."""

import hashlib
import sqlite3
import time
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from copy import copy
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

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
"""This many rows fit in one statement's parameters, and in one short transaction."""
Role = Literal["catalogue", "journal"]
REMEDIES: dict[Role, str] = {
    "catalogue": "Put the right one back, or run `spred-reid restore BACKUP`.",
    "journal": "Run `spred-reid journal restore COPY` with its newest copy or the newest backup.",
}
_POOL_SECONDS = 30  # to wait for a free connection
_HEAD = select(head.c.change, head.c.release_id, head.c.name)
_SQLITE_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_SQLITE_OUTAGES = {
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR),
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN),
}


class BrokenStoreError(StoreUnavailableError):
    """A store is missing, damaged, stale or another installation's. Waiting will not help."""


class Head(NamedTuple):
    change: int
    release_id: int | None
    name: str
    """The catalogue's random name, which a restore changes."""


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

    def __init__(self, url: URL, role: Role, *, durable: bool = True) -> None:
        """Unless it is `durable`, a commit to SQLite does not wait for the disk."""
        self.embedded, self.role = url.get_backend_name() == "sqlite", role
        self.place = str(url.database) if self.embedded else f"in database {url.database}"
        self.before_commit: Callable[[Connection], Callable[[], None]] | None = None
        """`write` calls this last in its transaction, and calls the result after committing."""
        self._engine = create_engine(
            url if self.embedded else url.set(query={"connect_timeout": "10", **url.query}),
            poolclass=_Pool,
            pool_size=8,
            pool_timeout=_POOL_SECONDS,
            # PostgreSQL allows 100 connections by default, and all processes share them.
            max_overflow=-1 if self.embedded else 12,
            pool_pre_ping=not self.embedded,
            hide_parameters=True,  # errors are logged, and parameters hold names and vectors
        )
        if self.embedded:
            event.listen(self._engine, "do_connect", partial(_require_file, role, self.place))
            event.listen(self._engine, "connect", partial(_configure_sqlite, durable))
        event.listen(self._engine, "handle_error", partial(_name_outage, role, self.place))
        weakref.finalize(self, self._engine.dispose)

    def exists(self) -> bool:
        """Return False if an SQLite file is absent or has no bytes."""
        return not self.embedded or _has_bytes(Path(self.place))

    def create(self) -> None:
        """Make an SQLite file if there is none. Nothing else does, so a loss is never hidden."""
        if not self.exists():
            Path(self.place).touch(mode=0o600)  # SQLite gives its other files the same mode.
            try:
                with closing(sqlite3.connect(self.place)) as connection:
                    connection.execute("PRAGMA journal_mode = WAL")
            except sqlite3.Error as error:
                raise _unusable(self.role, str(error)) from error

    def files(self) -> list[Path]:
        """Return an SQLite database's file and its write-ahead log, as far as they exist."""
        paths = (Path(self.place + suffix) for suffix in ("", "-wal"))
        return [path for path in paths if self.embedded and _has_bytes(path)]

    def wipe(self) -> None:
        """Replace a damaged SQLite database with an empty one."""
        self.close()
        try:
            # Overwriting it through SQLite keeps running servers attached to the same file.
            with (
                closing(sqlite3.connect(":memory:")) as blank,
                closing(sqlite3.connect(self.place)) as damaged,
            ):
                blank.backup(damaged)
        except sqlite3.DatabaseError:
            for suffix in ("-wal", "-shm", ""):
                Path(self.place + suffix).unlink(missing_ok=True)
        self.create()

    def limited_to(self, sites: Collection[str] | None) -> Self:
        if sites is None:
            return self
        limited = copy(self)
        limited._engine = self._engine.execution_options(**{scope.OPTION: sites})
        return limited

    def read(self) -> Connection:
        """Return a connection on which each statement sees all that was committed before it."""
        return self._engine.connect()

    def begin(self) -> AbstractContextManager[Connection]:
        """Return a transaction that no index needs to follow."""
        return self._engine.begin()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Give a transaction that is the next change.

        It locks the head row until it ends, so writers take turns, and ids and change numbers
        become visible in order. Keep it short.
        """
        with self._engine.begin() as connection:
            connection.execute(update(head).values(change=head.c.change + 1))
            yield connection
            after_commit = self.before_commit and self.before_commit(connection)
        if after_commit:
            after_commit()

    def head(self) -> Head:
        with self.read() as connection:
            return read_head(connection)

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """Give whether the lock was taken. It binds all threads and hosts until its holder ends."""
        if not self.embedded:
            key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
            take = func.pg_advisory_xact_lock if wait else func.pg_try_advisory_xact_lock
            with self._engine.begin() as connection:
                yield connection.scalar(select(take(key))) is not False
            return
        file = FileLock(Path(self.place).with_name("locks") / name)
        try:
            held = file.acquire(blocking=wait)
        except Timeout:
            yield False
        else:
            with held:
                yield True

    def revision(self) -> str | None:
        """Return the catalogue's revision, or None if it has none. A newer one is refused."""
        if not self.exists():
            return None
        with self.read() as connection:
            if not inspect(connection).has_table("alembic_version"):
                return None
            found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if found and found > REVISION:
            raise ReidError("The catalogue was written by a newer spred-reid. Upgrade this one.")
        return found

    def is_current(self) -> bool:
        return self.revision() == REVISION

    def require_current(self) -> None:
        if not self.is_current():
            raise ReidError("The catalogue is from an older spred-reid. Run `spred-reid migrate`.")

    def migrate(self, to: str = REVISION) -> None:
        """Create the catalogue, or bring it up to a revision."""
        from alembic import command  # This import takes a quarter of a second.
        from alembic.config import Config

        if self.revision() is None:
            self.create()
        config = Config()
        scripts = str(files("spred_reid.migrations"))
        config.set_main_option("script_location", scripts.replace("%", "%%"))
        with self.begin() as connection:
            config.attributes["connection"] = connection
            command.upgrade(config, to)

    def scrub(self, seconds: float) -> bool:
        """Empty SQLite's log of deleted bytes. Return False if reads keep it open that long."""
        if not self.embedded:
            return True
        deadline = time.monotonic() + seconds
        with self.read() as connection:
            connection.detach()
            connection.exec_driver_sql("PRAGMA busy_timeout = 200")  # Writers wait as long.
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]:
                if time.monotonic() > deadline:
                    return False
                time.sleep(0.2)
        return True

    def check(self) -> None:
        """Read every page of an SQLite file, and raise BrokenStoreError if one is damaged."""
        with self.read() as connection:
            found = connection.scalar(text("PRAGMA quick_check(1)")) if self.embedded else "ok"
        if found != "ok":
            raise _damaged(self.role, self.place, str(found).splitlines()[-1])

    def close(self) -> None:
        self._engine.dispose()


def read_head(connection: Connection) -> Head:
    return Head(*connection.execute(_HEAD).one())


def ensure(connection: Connection, table: Table, **values: Any) -> int:
    """Return the id of the row with these values, creating it if need be. Call it in `write`."""
    found: int | None = connection.scalar(select(table.c.id).filter_by(**values))
    return found or int(
        connection.execute(insert(table).returning(table.c.id), values).scalar_one()
    )


def _has_bytes(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _require_file(role: Role, place: str, *_: object) -> None:
    """SQLite would make a blank database, and discard the log of the one that has gone."""
    if not _has_bytes(Path(place)):
        raise BrokenStoreError(f"The {role} {place} is missing or empty. {REMEDIES[role]}")


def _damaged(role: Role, place: str, cause: str) -> BrokenStoreError:
    return BrokenStoreError(f"The {role} {place} is damaged: {cause}. {REMEDIES[role]}")


def _unusable(role: Role, cause: str) -> StoreUnavailableError:
    return StoreUnavailableError(
        f"The {role} cannot be used: {cause}. "
        "Check SPRED_HOME's free space and permissions, then run `spred-reid doctor`."
    )


def _name_outage(role: Role, place: str, context: ExceptionContext) -> None:
    error, cause = context.original_exception, str(context.original_exception).partition("\n")[0]
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in _SQLITE_DAMAGE:
        raise _damaged(role, place, cause)
    if code in _SQLITE_OUTAGES:
        raise _unusable(role, cause)
    lost = context.is_disconnect or context.connection is None
    if not context.is_pre_ping and (
        lost or (getattr(error, "sqlstate", "") or "").startswith("53")
    ):
        raise StoreUnavailableError(
            f"The database cannot be used: {cause}. "
            "Check that it is running and has room, and SPRED_DATABASE_URL."
        )


def _configure_sqlite(durable: bool, connection: sqlite3.Connection, _record: object) -> None:
    try:
        for pragma in (
            "busy_timeout = 60000",
            "journal_mode = WAL",
            f"synchronous = {'FULL' if durable else 'NORMAL'}",
            "cache_size = -16000",  # KiB: room for the index pages that a large write touches
            "foreign_keys = ON",
            "secure_delete = ON",
        ):
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()  # The pool has not taken charge of it yet.
        raise
