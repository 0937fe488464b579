"""What a restore must not turn back: the audit log, and the ledger of erasures.

Embedded, it is a database of its own, so that recording a query never waits for a bulk write.
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import batched
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    bindparam,
    func,
    insert,
    select,
    update,
)

from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.catalog.tables import Instant
from spred_reid.common.errors import ReidError

VERSION = 1
metadata = MetaData()

# Each row's hash covers its fields, exactly as stored, and the hash of the row before.
audit = Table(
    "audit",
    metadata,
    Column(
        "id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False
    ),
    Column("at", Text, nullable=False),
    Column("actor", Text, nullable=False, index=True),
    Column("action", Text, nullable=False),
    Column("details", Text, nullable=False),
    Column("hash", Text, nullable=False),
)

# Hashes of crops' fingerprints and of identities' names. What was stored by then is erased.
erasures = Table(
    "erasures",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("hash", LargeBinary, nullable=False, index=True),
    Column("at", Instant, nullable=False),
)

# One row. Writers take turns by locking it.
tip = Table(
    "journal",
    metadata,
    Column("version", Integer, nullable=False),
    Column("length", BigInteger, nullable=False),
    Column("hash", Text, nullable=False),
)
_LOCK = update(tip).values(length=tip.c.length).returning(tip.c.length, tip.c.hash)
_ADVANCE = update(tip).values(length=bindparam("id"), hash=bindparam("last"))
_APPEND = insert(audit)

Draft = tuple[str, str, str, str]
"""The time, the actor, the action, and its details as JSON."""


@dataclass(frozen=True)
class Record:
    id: int
    at: str
    actor: str
    action: str
    details: dict[str, Any]
    hash: str


def prepare(connection: Connection) -> None:
    """Create the tables if need be, and refuse those of a later version."""
    metadata.create_all(connection)
    version = connection.scalar(select(tip.c.version))
    if version is None:
        connection.execute(insert(tip).values(version=VERSION, length=0, hash=""))
    elif version > VERSION:
        raise ReidError("The journal was written by a newer spred-reid. Upgrade this one.")


def append(connection: Connection, drafts: Sequence[Draft]) -> None:
    number, last = connection.execute(_LOCK).one()
    rows = []
    for draft in drafts:
        number += 1
        last = _hash(last, number, *draft)
        rows.append(dict(zip(audit.c.keys(), (number, *draft, last), strict=True)))
    connection.execute(_APPEND, rows)
    connection.execute(_ADVANCE, {"id": number, "last": last})


def records(
    connection: Connection, *, before: int, limit: int, actor: str | None, action: str | None
) -> list[Record]:
    """Newest first."""
    wanted = {name: value for name, value in {"actor": actor, "action": action}.items() if value}
    query = select(audit).filter_by(**wanted).where(audit.c.id < before).order_by(audit.c.id.desc())
    rows = connection.execute(query.limit(limit)).mappings()
    return [Record(**{**row, "details": json.loads(row["details"])}) for row in rows]


def rows(connection: Connection) -> Iterator[Sequence[Any]]:
    """Every one, oldest first, a page at a time so that no read stays open."""
    after = 0
    while page := connection.execute(
        select(audit).where(audit.c.id > after).order_by("id").limit(5000)
    ).all():
        yield from page
        after = page[-1].id


def verify(connection: Connection) -> tuple[int, str, int | None]:
    """The log's length, its last hash, and the first record that was changed or removed, if any."""
    length, last = connection.execute(select(tip.c.length, tip.c.hash)).one()
    number, previous = 0, ""
    for number, (_, *draft, stored) in zip(range(1, length + 1), rows(connection), strict=False):
        if stored != _hash(previous, number, *draft):
            return length, last, number
        previous = stored
    return length, last, None if (number, previous) == (length, last) else min(number + 1, length)


def add_erasures(connection: Connection, entries: Iterable[tuple[bytes, datetime]]) -> None:
    connection.execute(_LOCK)  # so that ids become visible in order
    if new := [{"hash": hashed, "at": at} for hashed, at in entries]:
        connection.execute(insert(erasures), new)


def erasures_after(
    connection: Connection, after: int, limit: int
) -> Sequence[tuple[int, bytes, datetime]]:
    query = select(erasures).where(erasures.c.id > after).order_by(erasures.c.id).limit(limit)
    return [(number, hashed, at) for number, hashed, at in connection.execute(query)]


def last_erasure(connection: Connection) -> int:
    return connection.scalar(select(func.max(erasures.c.id))) or 0


def erased(connection: Connection, hashes: Collection[bytes]) -> set[bytes]:
    return set(connection.scalars(select(erasures.c.hash).where(erasures.c.hash.in_(hashes))))


def absorb(target: Connection, source: Connection) -> None:
    """Take in a backup's erasures, and its audit log if that goes on from where this one ends."""
    known = set(target.execute(select(erasures.c.hash, erasures.c.at)).all())
    theirs = source.execute(select(erasures.c.hash, erasures.c.at).order_by(erasures.c.id)).all()
    for chunk in batched(
        [(hashed, at) for hashed, at in theirs if (hashed, at) not in known], PER_STATEMENT
    ):
        add_erasures(target, chunk)
    length, last = target.execute(_LOCK).one()
    if last == (source.scalar(select(audit.c.hash).where(audit.c.id == length)) or ""):
        later = source.execute(select(audit).where(audit.c.id > length).order_by("id")).mappings()
        for part in later.partitions(5000):
            target.execute(_APPEND, [dict(row) for row in part])
            target.execute(_ADVANCE, {"id": part[-1]["id"], "last": part[-1]["hash"]})


def _hash(previous: str, number: int, *draft: str) -> str:
    return hashlib.sha256("\n".join([previous, str(number), *draft]).encode()).hexdigest()
