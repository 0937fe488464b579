"""Statements that two crops' tracks show one person or two."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import batched, takewhile
from typing import Any, NamedTuple

from sqlalchemy import Connection, exists, func, insert, select, update

from spred_reid.catalog import scope
from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.catalog.labels import Cause, Why, current_for
from spred_reid.catalog.tables import crops, labels, pairs
from spred_reid.catalog.tracks import places


class Pair(NamedTuple):
    """Each end is a sighting: a track's id, or the negated id of a crop that has none."""

    first: int
    second: int
    same: bool


@dataclass(frozen=True)
class Statement:
    id: int
    first_id: int
    second_id: int
    same: bool | None
    author: str
    created_at: datetime
    cause: Cause
    low: int
    high: int

    @property
    def crop_ids(self) -> tuple[int, int]:
        return self.first_id, self.second_id

    @property
    def joins(self) -> bool:
        """Whether saying *same* gives the tracks one identity. Other pairs only steer training."""
        return self.cause in {"answer", "settling"}


_STATEMENTS = select(*(pairs.c[name] for name in Statement.__annotations__))
_CURRENT = _STATEMENTS.where(pairs.c.stands)


def append(
    connection: Connection, statements: Sequence[tuple[int, int, bool | None]], why: Why
) -> None:
    """Record (crop id, crop id, same) statements. Each overrules those that say otherwise.

    Those that agree stand side by side, so that one can be undone without the others. A plain pair
    that its author sends again is not recorded twice.
    """
    latest = dict(_keyed(connection, statements))
    standing = _current_among(connection, latest)
    overruled, rows = [], []
    for (low, high), (first_id, second_id, same) in latest.items():
        said = standing.get((low, high), [])
        overruled += [old.id for old in said if old.same != same]
        if why.cause != "label" or (same, *why) not in {(s.same, s.author, s.cause) for s in said}:
            ends = {"first_id": first_id, "second_id": second_id, "low": low, "high": high}
            rows.append(ends | {"same": same} | why._asdict())
    connection.execute(update(pairs).where(pairs.c.id.in_(overruled)).values(stands=False))
    if rows:
        connection.execute(insert(pairs), rows)


def undo(connection: Connection, pair_id: int, author: str) -> tuple[int, ...]:
    """Withdraw a statement, so that those that it overruled stand again. Return its crops."""
    said = Statement(*connection.execute(_STATEMENTS.where(pairs.c.id == pair_id)).one())
    ends = {"first_id": said.first_id, "second_id": said.second_id}
    key = {"low": said.low, "high": said.high}
    void = {"stands": False, "undone": True}
    connection.execute(update(pairs).where(pairs.c.id == pair_id).values(void))
    # A row of its own tells the next update that there is news.
    connection.execute(insert(pairs).values(**ends, **key, **void, author=author, cause="undo"))
    query = select(pairs.c.id, pairs.c.same).filter_by(**key, undone=False)
    left = connection.execute(query.order_by(pairs.c.id.desc())).all()
    agreeing = [row.id for row in takewhile(lambda row: row.same == left[0].same, left)]
    connection.execute(update(pairs).where(pairs.c.id.in_(agreeing)).values(stands=True))
    return said.crop_ids


def between(connection: Connection, first_id: int, second_id: int) -> Statement | None:
    """The latest of what stands about two crops' tracks."""
    found = _current_among(connection, dict(_keyed(connection, [(first_id, second_id)])))
    return next((said[-1] for said in found.values()), None)


def touching(connection: Connection, track_keys: Collection[int]) -> set[Statement]:
    """Return the standing statements that call any of these tracks the same as, or not, another."""
    query = _CURRENT.where(pairs.c.same.is_not(None))
    return {
        Statement(*row)
        for chunk in batched(track_keys, PER_STATEMENT)
        for end in (pairs.c.low, pairs.c.high)
        for row in connection.execute(query.where(end.in_(chunk)))
    }


def unasked[Ends: tuple[Any, ...]](
    connection: Connection, candidates: Sequence[Ends]
) -> list[Ends]:
    """Each candidate begins with two crop ids. Keep those about which nothing has been said."""
    keyed = dict(_keyed(connection, candidates))
    said = _current_among(connection, keyed)
    return [ends for key, ends in keyed.items() if key not in said]


def any_differ(connection: Connection, some: Collection[int], others: Collection[int]) -> bool:
    """Whether a track of some crops is said to differ from one of other crops."""
    ours, theirs = (
        {p.track_key for p in places(connection, ids).values()} for ids in (some, others)
    )
    query = select(pairs.c.low, pairs.c.high).where(pairs.c.stands, pairs.c.same.is_(False))
    rows = connection.execute(query.where(pairs.c.low.in_(ours | theirs)))
    return any(high in (theirs if low in ours else ours) for low, high in rows)


def newest(connection: Connection) -> int:
    return connection.scalar(select(func.max(pairs.c.id))) or 0


def current(connection: Connection) -> list[Pair]:
    """The latest statement about each two sightings, unless it withdraws those before."""
    query = select(pairs.c.low, pairs.c.high, pairs.c.same).order_by(pairs.c.id)
    rows = connection.execute(query.where(pairs.c.stands, pairs.c.same.is_not(None)))
    return list(dict.fromkeys(Pair(*row) for row in rows))


def contradicted(connection: Connection, *, after: int, limit: int) -> list[Statement]:
    """Those that call two identities the same person, or one identity two."""
    query = scope.by_crop(connection, _CURRENT, pairs.c.first_id).where(pairs.c.id > after)
    later = pairs.alias()
    query = query.where(
        ~exists().where(
            later.c.low == pairs.c.low,
            later.c.high == pairs.c.high,
            later.c.id > pairs.c.id,
            later.c.stands,
        )
    )
    people = []
    for crop_id in (pairs.c.first_id, pairs.c.second_id):
        crop, label = crops.alias(), labels.alias()
        query = query.join(crop, crop.c.id == crop_id).join(label, label.c.id == current_for(crop))
        people.append(label.c.identity_id)
    query = query.where((people[0] == people[1]) != pairs.c.same)  # never true of a null
    return [Statement(*row) for row in connection.execute(query.order_by(pairs.c.id).limit(limit))]


def _keyed[Ends: tuple[Any, ...]](
    connection: Connection, items: Sequence[Ends]
) -> list[tuple[tuple[int, int], Ends]]:
    """Those whose crops exist at one site, each under its two sightings, the lower first."""
    found = places(connection, {crop_id for item in items for crop_id in item[:2]})
    ends = [(found.get(item[0]), found.get(item[1]), item) for item in items]
    return [
        ((min(a, b).track_key, max(a, b).track_key), item)
        for a, b, item in ends
        if a and b and a.site_id == b.site_id
    ]


def _current_among(
    connection: Connection, keys: Collection[tuple[int, int]]
) -> dict[tuple[int, int], list[Statement]]:
    query = _CURRENT.where(pairs.c.low.in_({low for low, _ in keys})).order_by(pairs.c.id)
    found = defaultdict(list)
    for said in (Statement(*row) for row in connection.execute(query)):
        if (said.low, said.high) in keys:
            found[said.low, said.high].append(said)
    return found
