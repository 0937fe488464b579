"""What the tables are built from, and the revision that they stand at."""

from datetime import UTC, datetime

from sqlalchemy import (
    BigInteger,
    Column,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    TypeDecorator,
    UniqueConstraint,
)

from spred_reid.common.times import now

REVISION = "0007"
"""The migration that leads to this schema."""
MAX_ID = 2**63 - 1
ID = BigInteger().with_variant(Integer, "sqlite")  # SQLite counts up only in an INTEGER

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


class Instant(TypeDecorator[datetime]):
    """An aware time, stored as UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def entity(name: str, *parts: Column | Index | UniqueConstraint) -> Table:  # type: ignore[type-arg]
    """A table whose rows have a creation time and an id that is never reused."""
    return Table(
        name,
        metadata,
        Column("id", ID, primary_key=True),
        Column("created_at", Instant, nullable=False, default=now),
        *parts,
        sqlite_autoincrement=True,
    )


def link(
    name: str, table: str, *, optional: bool = False, key: bool = False, index: bool = False
) -> Column[int]:
    """A reference to a row, whose deletion takes this row with it."""
    target = ForeignKey(f"{table}.id", ondelete="CASCADE")
    return Column(name, ID, target, nullable=optional, primary_key=key, index=index)
