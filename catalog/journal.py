"""What a restore must not turn back: the audit log, the ledger of erasures, and the ids in use.

Embedded, it is a database of its own, so that recording a query never waits for a bulk write.
"""

import hashlib
import json
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import batched
from typing import Any, NamedTuple

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Connection,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    bindparam,
    delete,
    func,
    insert,
    inspect,
    null,
    select,
    text,
    update,
)

from spred_reid.catalog import counters
from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.catalog.tables import Instant
from spred_reid.common.errors import ReidError

VERSION = 2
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

# The ledger holds hashes of crops' fingerprints and of people's names. See `Erasure`.
erasures = Table(
    "erasures",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("hash", LargeBinary, nullable=False, index=True),
    Column("at", Instant, nullable=False),
    Column("through", BigInteger),
    Column("renames_through", BigInteger),
)

# This table's one row notes the catalogue's latest change, and the last id of each of its tables.
progress = Table(
    "journal_progress",
    metadata,
    Column("installation", Text),
    Column("change", BigInteger, nullable=False),
    Column("counters", JSON, nullable=False),
)

# This table has one row, and writers take turns by locking it.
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
_NOTES = select(progress.c.installation, progress.c.change, select(tip.c.length).scalar_subquery())
_NOTE = update(progress).where(progress.c.change < bindparam("latest"))
_ADDED_IN_VERSION_2 = ("through", "renames_through")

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


class Erasure(NamedTuple):
    """An entry of the ledger. It erases what has its hash and was stored before it was made."""

    id: int
    hash: bytes
    at: datetime
    through: int | None
    """The last id that a crop, or for a name an identity, had been given. Version 1 has none."""
    renames_through: int | None
    """For a name, the last id that a rename had been given."""

    def covers(self, row_id: int, created_at: datetime, rename_id: int = 0) -> bool:
        if self.through is None:
            return created_at <= self.at
        return row_id <= self.through and rename_id <= (self.renames_through or 0)


class State(NamedTuple):
    installation: str | None
    """Version 1 does not say which installation it belongs to."""
    change: int
    counters: dict[str, int]
    length: int
    origin: str
    """The hash of the first audit record, which all copies of one journal share."""
    last_erasure: int

    @property
    def in_use(self) -> bool:
        """Whether its installation is known to have held a crop."""
        return bool(self.last_erasure or self.counters.get("crops"))


def prepare(connection: Connection, installation: str | None = None) -> None:
    """Create the tables or bring them up to date, and note their installation if it is given.

    Every step can be repeated, since SQLite's driver commits changes of the schema one by one.
    """
    metadata.create_all(connection)
    present = {column["name"] for column in inspect(connection).get_columns(erasures.name)}
    for name in (name for name in _ADDED_IN_VERSION_2 if name not in present):
        connection.execute(text(f"ALTER TABLE erasures ADD COLUMN {name} BIGINT"))
    if _version(connection) is None:
        connection.execute(insert(tip).values(version=VERSION, length=0, hash=""))
    connection.execute(update(tip).values(version=VERSION))
    if not connection.execute(select(progress)).first():
        connection.execute(insert(progress).values(change=0, counters={}))
    if installation:
        connection.execute(update(progress).values(installation=installation))


def clear(connection: Connection) -> None:
    """Make the journal as it was when new."""
    prepare(connection)
    for table in metadata.sorted_tables:
        connection.execute(delete(table))
    prepare(connection)


def state(connection: Connection) -> State | None:
    """Describe a journal of any known version, or return None if there is none."""
    if not inspect(connection).has_table(tip.name) or not (version := _version(connection)):
        return None
    noted = connection.execute(select(progress)).one() if version > 1 else (None, 0, {})
    length = connection.execute(select(tip.c.length)).scalar_one()
    return State(
        noted[0], noted[1], noted[2], length, _hash_at(connection, 1), last_erasure(connection)
    )


def notes(connection: Connection) -> tuple[str | None, int, int]:
    """Return the installation, the latest change noted, and the audit log's length."""
    installation, change, length = connection.execute(_NOTES).one()
    return installation, change, length


def note_progress(connection: Connection, change: int, given_out: Mapping[str, int]) -> None:
    """Note a change of the catalogue and its counters, unless a later one is noted already."""
    connection.execute(_NOTE, {"latest": change, "change": change, "counters": given_out})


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
    """Return a page of the audit log, newest first."""
    wanted = {name: value for name, value in {"actor": actor, "action": action}.items() if value}
    query = select(audit).filter_by(**wanted).where(audit.c.id < before).order_by(audit.c.id.desc())
    rows = connection.execute(query.limit(limit)).mappings()
    return [Record(**{**row, "details": json.loads(row["details"])}) for row in rows]


def of_actions(connection: Connection, *actions: str) -> Iterator[Record]:
    """Yield every record of these actions, oldest first."""
    query = select(audit).where(audit.c.action.in_(actions)).order_by(audit.c.id)
    with connection.execute(query.execution_options(yield_per=100)) as result:
        for row in result.mappings():
            yield Record(**{**row, "details": json.loads(row["details"])})


def rows(connection: Connection, after: int = 0) -> Iterator[Sequence[Any]]:
    """Yield the audit log's rows, oldest first, a page at a time so that no read stays open."""
    while page := connection.execute(
        select(audit).where(audit.c.id > after).order_by("id").limit(5000)
    ).all():
        yield from page
        after = page[-1].id


def verify(connection: Connection) -> tuple[int, str, int | None]:
    """Return the log's length, its last hash, and the first record changed or removed, if any."""
    length, last = connection.execute(select(tip.c.length, tip.c.hash)).one()
    number, previous = 0, ""
    for number, (_, *draft, stored) in zip(range(1, length + 1), rows(connection), strict=False):
        if stored != _hash(previous, number, *draft):
            return length, last, number
        previous = stored
    return length, last, None if (number, previous) == (length, last) else min(number + 1, length)


def add_erasures(
    connection: Connection,
    entries: Iterable[tuple[bytes, datetime]],
    *,
    through: int | None = None,
    renames_through: int | None = None,
) -> None:
    """Add hashes to the ledger, with their times and the counters that `Erasure` describes."""
    connection.execute(_LOCK)  # Taking turns makes ids become visible in order.
    reach = {"through": through, "renames_through": renames_through}
    if new := [{"hash": hashed, "at": at, **reach} for hashed, at in entries]:
        connection.execute(insert(erasures), new)


def erasures_after(connection: Connection, after: int, limit: int) -> list[Erasure]:
    absent = _ADDED_IN_VERSION_2 if _version(connection) == 1 else ()
    query = select(*(null() if column.name in absent else column for column in erasures.c))
    query = query.where(erasures.c.id > after).order_by(erasures.c.id).limit(limit)
    return [Erasure(*row) for row in connection.execute(query)]


def last_erasure(connection: Connection) -> int:
    return connection.scalar(select(func.max(erasures.c.id))) or 0


def erased(connection: Connection, hashes: Collection[bytes]) -> set[bytes]:
    return set(connection.scalars(select(erasures.c.hash).where(erasures.c.hash.in_(hashes))))


def copy(target: Connection, source: Connection) -> None:
    """Fill a new database with a journal, which keeps its version number."""
    theirs = state(source)
    prepare(target, theirs.installation if theirs else None)
    absorb(target, source)
    target.execute(update(tip).values(version=_version(source)))


def absorb(target: Connection, source: Connection) -> None:
    """Take in all that another copy of this journal holds and this one lacks."""
    for part in PARTS:
        part(target, source)


def _absorb_progress(target: Connection, source: Connection) -> None:
    target.execute(_LOCK)
    if (version := _version(source)) and version > 1:
        ours, theirs = (side.execute(select(progress)).one() for side in (target, source))
        given_out = counters.highest(ours.counters, theirs.counters)
        change = max(ours.change, theirs.change)
        target.execute(update(progress).values(change=change, counters=given_out))


def _absorb_erasures(target: Connection, source: Connection) -> None:
    target.execute(_LOCK)
    after = 0
    while page := erasures_after(source, after, PER_STATEMENT):
        alike = select(erasures).where(erasures.c.hash.in_([entry.hash for entry in page]))
        known = {row[1:] for row in target.execute(alike)}
        if new := [entry[1:] for entry in page if entry[1:] not in known]:
            fields = Erasure._fields[1:]
            target.execute(insert(erasures), [dict(zip(fields, row, strict=True)) for row in new])
        after = page[-1].id


def _absorb_audit(target: Connection, source: Connection) -> None:
    length = target.execute(_LOCK).one().length
    theirs = source.execute(select(tip.c.length, tip.c.hash)).one()
    shared = bisect_left(
        range(1, min(length, theirs.length) + 1),
        True,
        key=lambda number: _hash_at(target, number) != _hash_at(source, number),
    )
    if shared == theirs.length:
        return
    if shared == length:
        for part in batched(rows(source, shared), PER_STATEMENT):
            target.execute(_APPEND, [dict(zip(audit.c.keys(), row, strict=True)) for row in part])
        target.execute(_ADVANCE, {"id": theirs.length, "last": theirs.hash})
        return
    # The logs have diverged, so the other's records join this chain under new ids and hashes.
    known = {_hash("", 0, *row[1:5]) for row in rows(target, shared)}
    drafts = (tuple(row[1:5]) for row in rows(source, shared))
    for new in batched((d for d in drafts if _hash("", 0, *d) not in known), PER_STATEMENT):
        append(target, new)


PARTS = (_absorb_progress, _absorb_erasures, _absorb_audit)
"""Each takes in one part of another copy, so a damaged copy can give those that are readable."""


def _version(connection: Connection) -> int | None:
    version: int | None = connection.scalar(select(tip.c.version))
    if version and version > VERSION:
        raise ReidError("The journal was written by a newer spred-reid. Upgrade this one.")
    return version


def _hash_at(connection: Connection, number: int) -> str:
    return connection.scalar(select(audit.c.hash).where(audit.c.id == number)) or ""


def _hash(previous: str, number: int, *draft: str) -> str:
    return hashlib.sha256("\n".join([previous, str(number), *draft]).encode()).hexdigest()
