"""Copy a whole catalogue, between SQLite and PostgreSQL in either direction."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from sqlalchemy import (
    URL,
    Connection,
    MetaData,
    Table,
    column,
    delete,
    func,
    insert,
    select,
    table,
    update,
)

from spred_reid.catalog.database import Database, read_head
from spred_reid.catalog.tables import head, metadata, releases

_SQLITE_COUNTERS = table("sqlite_sequence", column("name"), column("seq"))


def is_blank(connection: Connection) -> bool:
    tables = (table for table in metadata.sorted_tables if table is not head)
    return not any(connection.execute(select(table).limit(1)).first() for table in tables)


def count_rows(connection: Connection, tables: Sequence[Table]) -> int:
    counts = (select(func.count()).select_from(table) for table in tables)
    return sum(connection.execute(count).scalar_one() for count in counts)


def copy_rows(source: Connection, target: Connection, tables: Sequence[Table]) -> Iterator[int]:
    """Replace the target's rows, giving the size of each chunk as it is copied.

    No id that either has given out, even to a row since deleted, will be given out again.
    """
    ours, theirs = _counters(target, tables), _counters(source, tables)
    for doomed in reversed(tables):
        target.execute(delete(doomed))
    for copied in tables:
        query = select(copied).order_by(*copied.primary_key).execution_options(yield_per=5000)
        for chunk in source.execute(query).mappings().partitions():
            target.execute(insert(copied), [dict(row) for row in chunk])
            yield len(chunk)
    for name in ours.keys() | theirs.keys():
        _count_from(target, name, max(ours.get(name, 0), theirs.get(name, 0)))


def replace(source: Connection, target: Connection) -> Iterator[int]:
    """Copy a catalogue in under a new name, by which servers know to load it afresh."""
    change = max(read_head(source).change, read_head(target).change) + 1
    yield from copy_rows(source, target, metadata.sorted_tables)
    target.execute(update(head).values(change=change, name=secrets.token_hex(6), erased_through=0))
    target.execute(update(releases).values(indexed_change=0))


def snapshot(database: Database, path: Path) -> None:
    """Write the catalogue of one moment, at whatever revision it is, to a new SQLite file."""
    with database.read() as source, closing(embedded(path)) as copy:
        if database.embedded:
            source.exec_driver_sql("VACUUM INTO ?", (str(path),))
            return
        copy.migrate(database.revision() or "head")
        source.execution_options(isolation_level="REPEATABLE READ")
        with copy.begin() as target:
            (found := MetaData()).reflect(target, only=lambda name, _: name != "alembic_version")
            for _ in copy_rows(source, target, found.sorted_tables):
                pass


def embedded(path: Path) -> Database:
    return Database(URL.create("sqlite", database=str(path)))


def _counters(connection: Connection, tables: Sequence[Table]) -> dict[str, int]:
    if connection.dialect.name == "sqlite":
        return dict(connection.execute(select(_SQLITE_COUNTERS)).all())
    counted = (table.name for table in tables if "created_at" in table.c and "id" in table.c)
    last = {
        name: func.pg_sequence_last_value(func.pg_get_serial_sequence(name, "id"))
        for name in counted
    }
    return {name: connection.scalar(select(value)) or 0 for name, value in last.items()}


def _count_from(connection: Connection, name: str, last: int) -> None:
    if connection.dialect.name == "sqlite":
        connection.execute(delete(_SQLITE_COUNTERS).filter_by(name=name))
        connection.execute(insert(_SQLITE_COUNTERS).values(name=name, seq=last))
    elif last:
        connection.execute(select(func.setval(func.pg_get_serial_sequence(name, "id"), last)))
