"""Copy a whole catalogue, between SQLite and PostgreSQL in either direction."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, Connection, MetaData, Table, delete, func, insert, select, update

from spred_reid.catalog import counters, journal
from spred_reid.catalog.database import Database, Role, read_head
from spred_reid.catalog.tables import head, metadata, releases


def is_blank(connection: Connection) -> bool:
    """Return whether a catalogue holds nothing but its own bookkeeping."""
    tables = counters.counted(metadata.sorted_tables)
    return not any(connection.execute(select(table).limit(1)).first() for table in tables)


def count_rows(connection: Connection, tables: Sequence[Table]) -> int:
    counts = (select(func.count()).select_from(table) for table in tables)
    return sum(connection.execute(count).scalar_one() for count in counts)


def copy_rows(source: Connection, target: Connection, tables: Sequence[Table]) -> Iterator[int]:
    """Replace the target's rows, giving the size of each chunk as it is copied.

    No id that either has given out, even to a row since deleted, will be given out again.
    """
    given_out = counters.highest(counters.read(target, tables), counters.read(source, tables))
    for doomed in reversed(tables):
        target.execute(delete(doomed))
    for copied in tables:
        query = select(copied).order_by(*copied.primary_key).execution_options(yield_per=5000)
        for chunk in source.execute(query).mappings().partitions():
            target.execute(insert(copied), [dict(row) for row in chunk])
            yield len(chunk)
    counters.advance(target, given_out, tables)


def replace(source: Connection, target: Connection, after: int = 0) -> Iterator[int]:
    """Copy a catalogue in under a new name, by which servers know to load it afresh.

    The copy is a later change than any of either catalogue, and than the change `after`.
    """
    change = max(read_head(source).change, read_head(target).change, after) + 1
    yield from copy_rows(source, target, metadata.sorted_tables)
    target.execute(update(head).values(change=change, name=secrets.token_hex(6), erased_through=0))
    target.execute(update(releases).values(indexed_change=0))


def snapshot(database: Database, path: Path) -> None:
    """Write the catalogue of one moment, at whatever revision it is, to a new SQLite file."""
    with database.read() as source, closing(embedded(path, "catalogue")) as copy:
        if database.embedded:
            source.exec_driver_sql("VACUUM INTO ?", (str(path),))
            return
        copy.migrate(database.revision() or "head")
        source.execution_options(isolation_level="REPEATABLE READ")
        with copy.begin() as target:
            (found := MetaData()).reflect(target, only=lambda name, _: name != "alembic_version")
            for _ in copy_rows(source, target, found.sorted_tables):
                pass


def snapshot_journal(database: Database, path: Path) -> None:
    """Write the journal of one moment, at whatever version it is, to a new SQLite file."""
    with database.read() as source, closing(embedded(path, "journal")) as copy:
        if database.embedded:
            path.touch(mode=0o600)
            source.exec_driver_sql("VACUUM INTO ?", (str(path),))
            return
        source.execution_options(isolation_level="REPEATABLE READ")
        copy.create()
        with copy.begin() as target:
            journal.copy(target, source)


def embedded(path: Path, role: Role) -> Database:
    return Database(URL.create("sqlite", database=str(path)), role)
