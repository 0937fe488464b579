"""The last id that each table has given out, which must never go back."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, Table, column, delete, func, insert, select, table

from spred_reid.catalog.tables import metadata

_SQLITE = table("sqlite_sequence", column("name"), column("seq"))
_READ_SQLITE = select(_SQLITE)


def counted(tables: Iterable[Table]) -> list[Table]:
    """Return the tables whose rows take their ids from a counter."""
    return [found for found in tables if "created_at" in found.c and "id" in found.c]


def read(connection: Connection, tables: Iterable[Table] | None = None) -> dict[str, int]:
    """Return the counters by table name. A table that has given out no id may be left out."""
    if connection.dialect.name == "sqlite":
        return dict(connection.execute(_READ_SQLITE).all())
    names = [found.name for found in counted(tables or metadata.tables.values())]
    values = (func.pg_sequence_last_value(func.pg_get_serial_sequence(n, "id")) for n in names)
    row = connection.execute(select(*values)).one()
    return {name: last for name, last in zip(names, row, strict=True) if last}


def highest(*counters: Mapping[str, int]) -> dict[str, int]:
    names = {name for some in counters for name in some}
    return {name: max(some.get(name, 0) for some in counters) for name in names}


def advance(
    connection: Connection, floors: Mapping[str, int], tables: Iterable[Table] | None = None
) -> None:
    """Raise each counter that is below its floor. A floor for an unknown table is passed over."""
    tables = counted(tables or metadata.tables.values())
    current = read(connection, tables)
    for name in (found.name for found in tables):
        if (last := floors.get(name, 0)) <= current.get(name, 0):
            continue
        if connection.dialect.name == "sqlite":
            connection.execute(delete(_SQLITE).filter_by(name=name))
            connection.execute(insert(_SQLITE).values(name=name, seq=last))
        else:
            connection.execute(select(func.setval(func.pg_get_serial_sequence(name, "id"), last)))
