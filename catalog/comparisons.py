"""The searches on which a waiting release and the live one disagree, for annotators to decide."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from spred_reid.catalog.tables import comparisons, crops


class Comparison(NamedTuple):
    """A query, and the crop that each release ranked first for it."""

    query_id: int
    candidate_first_id: int
    live_first_id: int


def add(connection: Connection, release_id: int, found: Sequence[Comparison]) -> None:
    """Store those whose crops have not been deleted meanwhile."""
    named = {crop_id for comparison in found for crop_id in comparison}
    stored = set(connection.scalars(select(crops.c.id).where(crops.c.id.in_(named))))
    if rows := [{"release_id": release_id, **c._asdict()} for c in found if stored >= set(c)]:
        connection.execute(insert(comparisons), rows)


def of_release(connection: Connection, release_id: int) -> list[Comparison]:
    query = select(*(comparisons.c[name] for name in Comparison._fields))
    rows = connection.execute(query.where(comparisons.c.release_id == release_id))
    return [Comparison(*row) for row in rows]
