"""Connections to the catalogue, and the numbering of its changes."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from typing import Any, NamedTuple, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Table, create_engine, event, insert, select, update

from spred_reid.catalog.errors import ReidError
from spred_reid.catalog.tables import head

T = TypeVar("T")
_HEAD = select(head.c.change, head.c.release_id)


class Head(NamedTuple):
    change: int
    release_id: int | None


class Database:
    def __init__(self, url: URL) -> None:
        self._engine = create_engine(url, pool_size=8, max_overflow=-1)
        if self._engine.dialect.name == "sqlite":
            event.listen(self._engine, "connect", _configure_sqlite)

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

    def migrate(self) -> None:
        """Create the tables, or bring them up to date."""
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


def ensure(connection: Connection, table: Table, **values: Any) -> int:
    """The id of the row with these values, which is created if need be. Needs `write`."""
    found: int | None = connection.scalar(select(table.c.id).filter_by(**values))
    return found or int(
        connection.execute(insert(table).returning(table.c.id), values).scalar_one()
    )


def chunks(items: Sequence[T], size: int = 2000) -> Iterator[Sequence[T]]:
    """Slices small enough for one statement's parameters, or for one short transaction."""
    return (items[start : start + size] for start in range(0, len(items), size))


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    for pragma in (
        "busy_timeout = 60000",
        "journal_mode = WAL",
        "synchronous = FULL",
        "foreign_keys = ON",
        "secure_delete = ON",
    ):
        connection.execute(f"PRAGMA {pragma}")
