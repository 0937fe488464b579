"""Statements that two crops' tracks show one person or two, and pairs to ask that of."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, delete, func, insert, or_, select

from spred_reid.catalog.database import chunks
from spred_reid.catalog.tables import batches, crops, pairs, release_crops, suggestions

_first, _second = crops.alias("first"), crops.alias("second")


class Pair(NamedTuple):
    """Each end is a sighting: a track's id, or the negated id of a crop that has none."""

    first: int
    second: int
    same: bool


class Place(NamedTuple):
    site_id: int
    sighting: int


def places(connection: Connection, crop_ids: Collection[int]) -> dict[int, Place]:
    """Of those crops that exist."""
    query = select(crops.c.id, batches.c.site_id, _sighting(crops)).join(batches)
    rows = connection.execute(query.where(crops.c.id.in_(crop_ids)))
    return {crop_id: Place(site_id, sighting) for crop_id, site_id, sighting in rows}


def append(
    connection: Connection, statements: Sequence[tuple[int, int, bool | None]], author: str
) -> None:
    """Record (crop id, crop id, same) statements. One that stands is not recorded again."""
    latest = {(min(a, b), max(a, b)): same for a, b, same in statements}
    query = select(pairs.c.first_id, pairs.c.second_id, pairs.c.same).order_by(pairs.c.id)
    earlier = connection.execute(query.where(pairs.c.first_id.in_({a for a, _ in latest})))
    said = {(a, b): same for a, b, same in earlier}
    rows = [
        {"first_id": a, "second_id": b, "same": same, "author": author}
        for (a, b), same in latest.items()
        if (a, b) not in said or said[a, b] != same
    ]
    if rows:
        connection.execute(insert(pairs), rows)


def newest(connection: Connection) -> int:
    return connection.scalar(select(func.max(pairs.c.id))) or 0


def standing(connection: Connection) -> list[Pair]:
    """The latest statement about each two sightings, unless it withdraws those before."""
    return [Pair(*ends, same) for ends, same in _latest(connection).items() if same is not None]


def answered(connection: Connection) -> Collection[tuple[int, int]]:
    """Each two sightings, the lower first, of which anything was said."""
    return _latest(connection).keys()


def suggest(
    connection: Connection, release_id: int, links: Sequence[tuple[int, int, float]]
) -> None:
    """Replace the suggestions about a release's crops with its (crop id, crop id, strength)."""
    taken = select(release_crops.c.crop_id).where(release_crops.c.release_id == release_id)
    stale = or_(suggestions.c.first_id.in_(taken), suggestions.c.second_id.in_(taken))
    connection.execute(delete(suggestions).where(stale))
    for chunk in chunks(links):
        present = places(connection, {crop_id for a, b, _ in chunk for crop_id in (a, b)})
        rows = [
            {"release_id": release_id, "first_id": a, "second_id": b, "strength": strength}
            for a, b, strength in chunk
            if a in present and b in present
        ]
        if rows:
            connection.execute(insert(suggestions), rows)


def suggested(connection: Connection) -> Iterable[tuple[int, int, float, int, int]]:
    """Two crop ids, a strength and two sightings: the newest release's first, strongest first."""
    query = (
        select(
            _first.c.id, _second.c.id, suggestions.c.strength, _sighting(_first), _sighting(_second)
        )
        .select_from(_with_ends(suggestions))
        .order_by(suggestions.c.release_id.desc(), suggestions.c.strength.desc())
    )
    return connection.execution_options(yield_per=500).execute(query)


def _latest(connection: Connection) -> dict[tuple[int, int], bool | None]:
    query = select(_sighting(_first), _sighting(_second), pairs.c.same)
    rows = connection.execute(query.select_from(_with_ends(pairs)).order_by(pairs.c.id))
    return {(min(a, b), max(a, b)): same for a, b, same in rows}


def _with_ends(table: FromClause) -> FromClause:
    return table.join(_first, _first.c.id == table.c.first_id).join(
        _second, _second.c.id == table.c.second_id
    )


def _sighting(table: FromClause) -> ColumnElement[int]:
    return func.coalesce(table.c.track_id, -table.c.id)
