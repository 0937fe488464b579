"""Statements that two crops' tracks show one person or two."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, insert, select, update

from spred_reid.catalog import scope
from spred_reid.catalog.labels import current_for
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


_CURRENT = select(*(pairs.c[name] for name in Statement.__annotations__)).where(pairs.c.stands)


def append(
    connection: Connection, statements: Sequence[tuple[int, int, bool | None]], author: str
) -> None:
    """Record (crop id, crop id, same) statements. One that stands is not recorded again."""
    latest = dict(_keyed(connection, statements))
    said = _current_among(connection, latest)
    news = {key: new for key, new in latest.items() if key not in said or said[key].same != new[2]}
    overruled = [said[key].id for key in news if key in said]
    connection.execute(update(pairs).where(pairs.c.id.in_(overruled)).values(stands=False))
    rows = [
        {"first_id": a, "second_id": b, "low": low, "high": high, "same": same, "author": author}
        for (low, high), (a, b, same) in news.items()
    ]
    if rows:
        connection.execute(insert(pairs), rows)


def between(connection: Connection, first_id: int, second_id: int) -> Statement | None:
    """What stands about two crops' tracks."""
    found = _current_among(connection, dict(_keyed(connection, [(first_id, second_id)])))
    return next(iter(found.values()), None)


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
    return [Pair(*row) for row in rows]


def contradicted(connection: Connection, *, after: int, limit: int) -> list[Statement]:
    """Those that call two identities the same person, or one identity two."""
    query = scope.by_crop(connection, _CURRENT, pairs.c.first_id).where(pairs.c.id > after)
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
) -> dict[tuple[int, int], Statement]:
    query = _CURRENT.add_columns(pairs.c.low, pairs.c.high)
    rows = connection.execute(query.where(pairs.c.low.in_({low for low, _ in keys})))
    return {(low, high): Statement(*row) for *row, low, high in rows if (low, high) in keys}
