"""Likely matches across cameras, from the relations that updates have learned."""

from collections.abc import Sequence
from itertools import batched

from sqlalchemy import Connection, delete, exists, insert, or_, select

from spred_reid.catalog import scope
from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.catalog.labels import current_for
from spred_reid.catalog.pairs import unasked
from spred_reid.catalog.tables import crops, labels, pairs, release_crops, suggestions
from spred_reid.catalog.tracks import track_key

Link = tuple[int, int, float]
"""Two crop ids and a strength."""


def replace(connection: Connection, release_id: int, links: Sequence[Link]) -> None:
    """Those about a release's crops, with its own."""
    taken = select(release_crops.c.crop_id).where(release_crops.c.release_id == release_id)
    stale = or_(suggestions.c.first_id.in_(taken), suggestions.c.second_id.in_(taken))
    connection.execute(delete(suggestions).where(stale))
    for chunk in batched(links, PER_STATEMENT):
        rows = [
            {"release_id": release_id, "first_id": a, "second_id": b, "strength": strength}
            for a, b, strength in unasked(connection, chunk)
        ]
        if rows:
            connection.execute(insert(suggestions), rows)


def unsettled(connection: Connection, limit: int) -> list[Link]:
    """By neither a pair label nor two identities: the newest release's, and strongest, first."""
    first, second = crops.alias("first"), crops.alias("second")
    answered = (
        exists().where(pairs.c.low == track_key(low), pairs.c.high == track_key(high))
        for low, high in ((first, second), (second, first))
    )
    named = (
        exists().where(labels.c.id == current_for(crop), labels.c.identity_id.is_not(None))
        for crop in (first, second)
    )
    query = (
        select(first.c.id, second.c.id, suggestions.c.strength)
        .join_from(suggestions, first, first.c.id == suggestions.c.first_id)
        .join(second, second.c.id == suggestions.c.second_id)
        .where(~or_(*answered), or_(*(~name for name in named)))
        .order_by(suggestions.c.release_id.desc(), suggestions.c.strength.desc())
    )
    query = scope.by_crop(connection, query, first.c.id)
    return [(a, b, strength) for a, b, strength in connection.execute(query.limit(limit))]
