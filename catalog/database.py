"""Connections to the catalogue, the numbering of its changes, and locks among its users."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from filelock import FileLock, Timeout
from sqlalchemy import (
    URL,
    Connection,
    Table,
    create_engine,
    event,
    func,
    insert,
    inspect,
    select,
    text,
    update,
)
from sqlalchemy.engine import ExceptionContext

from spred_reid.catalog.errors import ReidError
from spred_reid.catalog.tables import REVISION, head

T = TypeVar("T")
_HEAD = select(head.c.change, head.c.release_id)


class Head(NamedTuple):
    change: int
    release_id: int | None


class Database:
    """SQLite or PostgreSQL. One that cannot be reached raises ConnectionError."""

    def __init__(self, url: URL) -> None:
        self.embedded = url.get_backend_name() == "sqlite"
        self._engine = create_engine(
            url,
            pool_size=8,
            max_overflow=-1,
            pool_pre_ping=not self.embedded,
            hide_parameters=True,  # errors are logged, and parameters hold names and vectors
        )
        if self.embedded:
            event.listen(self._engine, "connect", _configure_sqlite)
        else:
            event.listen(self._engine, "handle_error", _name_outage)

    def read(self) -> Connection:
        """A connection on which each statement sees all that was committed before it."""
        return self._engine.connect()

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

    def migrate(self) -> None:
        """Create the tables, or bring them up to date."""
        with self.read() as connection:
            if _revision(connection) == REVISION:
                return  # without the quarter of a second that importing Alembic takes
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config()
        scripts = str(files("spred_reid.migrations"))
        config.set_main_option("script_location", scripts.replace("%", "%%"))
        with self._engine.begin() as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError as error:
                raise ReidError(
                    f"The catalogue was written by a newer spred-reid ({error}). Upgrade this one."
                ) from error

    def close(self) -> None:
        self._engine.dispose()


def read_head(connection: Connection) -> Head:
    return Head(*connection.execute(_HEAD).one())


def installation_name(connection: Connection) -> str:
    return str(connection.scalar(select(head.c.name)))


def ensure(connection: Connection, table: Table, **values: Any) -> int:
    """The id of the row with these values, which is created if need be. Needs `write`."""
    found: int | None = connection.scalar(select(table.c.id).filter_by(**values))
    return found or int(
        connection.execute(insert(table).returning(table.c.id), values).scalar_one()
    )


def chunks(items: Sequence[T], size: int = 2000) -> Iterator[Sequence[T]]:
    """Slices small enough for one statement's parameters, or for one short transaction."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def _name_outage(context: ExceptionContext) -> None:
    if not context.is_pre_ping and (context.is_disconnect or context.connection is None):
        cause = str(context.original_exception).partition("\n")[0]
        raise ConnectionError(
            f"PostgreSQL cannot be reached: {cause}. "
            "Check that it is running, and SPRED_DATABASE_URL."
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
