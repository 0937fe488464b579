"""Copy a whole SQLite catalogue into PostgreSQL."""

from collections.abc import Iterator

from sqlalchemy import Connection, delete, func, insert, select, text

from spred_reid.catalog.tables import head, metadata


def is_blank(connection: Connection) -> bool:
    tables = (table for table in metadata.sorted_tables if table is not head)
    return not any(connection.execute(select(table).limit(1)).first() for table in tables)


def count_rows(connection: Connection) -> int:
    counts = (select(func.count()).select_from(table) for table in metadata.sorted_tables)
    return sum(connection.execute(count).scalar_one() for count in counts)


def copy_rows(source: Connection, target: Connection) -> Iterator[int]:
    """Fill a blank catalogue, giving the size of each chunk as it is copied."""
    target.execute(delete(head))
    for table in metadata.sorted_tables:
        rows = source.execute(select(table).order_by(*table.primary_key)).mappings()
        for chunk in rows.partitions(5000):
            target.execute(insert(table), [dict(row) for row in chunk])
            yield len(chunk)
    # From the counters and not the rows, so that a deleted crop's id is not given out again.
    for name, last in source.execute(text("SELECT name, seq FROM sqlite_sequence WHERE seq > 0")):
        target.execute(select(func.setval(func.pg_get_serial_sequence(name, "id"), last)))
