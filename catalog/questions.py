"""The annotation queue: pairs of crops, who has been given each, and who has answered it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from itertools import batched

from sqlalchemy import Connection, delete, func, insert, select, update

from spred_reid.catalog import pairs, scope
from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.catalog.tables import questions, release_crops
from spred_reid.common.errors import NotFoundError
from spred_reid.common.times import now

ASSIGNED_FOR = timedelta(minutes=15)
"""A question that someone was given, and then left for this long, may go to another."""


@dataclass(frozen=True)
class Question:
    id: int
    first_id: int
    second_id: int
    kind: str
    holder: str | None
    pair_id: int | None
    """Its answer."""


_QUESTIONS = select(*(questions.c[field.name] for field in fields(Question)))
_ANSWERED = questions.c.pair_id.is_not(None)
_OPEN = ~_ANSWERED & ~questions.c.withdrawn


def replace(connection: Connection, release_id: int, asks: Sequence[tuple[int, int, str]]) -> None:
    """Replace the open questions about a release's crops with its (crop id, crop id, kind)."""
    taken = select(release_crops.c.crop_id).where(release_crops.c.release_id == release_id)
    unheld = questions.c.held_at.is_(None) | (questions.c.held_at < now() - ASSIGNED_FOR)
    connection.execute(delete(questions).where(~_ANSWERED, unheld, questions.c.first_id.in_(taken)))
    for chunk in batched(asks, PER_STATEMENT):
        rows = [
            {"release_id": release_id, "first_id": a, "second_id": b, "kind": kind}
            for a, b, kind in pairs.unasked(connection, chunk)
        ]
        if rows:
            connection.execute(insert(questions), rows)


def available(connection: Connection, annotator: str, limit: int) -> list[Question]:
    """Those that the holder has already, then the newest release's that nobody holds."""
    own = _QUESTIONS.where(_OPEN, questions.c.holder == annotator).order_by(questions.c.id)
    lapsed = (questions.c.holder != annotator) & (questions.c.held_at < now() - ASSIGNED_FOR)
    free = (
        scope.by_crop(connection, _QUESTIONS, questions.c.first_id)
        .where(_OPEN, questions.c.holder.is_(None) | lapsed)
        .order_by(questions.c.release_id.desc(), questions.c.id)
    )
    rows = (row for query in (own, free) for row in connection.execute(query.limit(limit)))
    return [Question(*row) for row in rows][:limit]


def get(connection: Connection, question_id: int) -> Question:
    query = scope.by_crop(connection, _QUESTIONS, questions.c.first_id)
    if row := connection.execute(query.where(questions.c.id == question_id)).first():
        return Question(*row)
    raise NotFoundError(f"There is no question {question_id}. GET /labels/queue gives the next.")


def last_answered(connection: Connection, annotator: str) -> Question | None:
    query = _QUESTIONS.where(_ANSWERED, questions.c.holder == annotator)
    row = connection.execute(query.order_by(questions.c.pair_id.desc()).limit(1)).first()
    return Question(*row) if row else None


def assign(
    connection: Connection, ids: Sequence[int], annotator: str, pair_id: int | None = None
) -> None:
    """Give questions to someone; with a `pair_id`, as answered by that."""
    query = update(questions).where(questions.c.id.in_(ids))
    connection.execute(
        query.values(holder=annotator, held_at=now(), pair_id=pair_id, withdrawn=False)
    )


def withdraw(connection: Connection, ids: Sequence[int]) -> None:
    """Stop handing out questions. Whoever is already looking at one can still answer it."""
    connection.execute(update(questions).where(questions.c.id.in_(ids)).values(withdrawn=True))


def counts(connection: Connection, annotator: str) -> tuple[int, int]:
    """How many are open, and how many the holder has answered."""
    count = scope.by_crop(
        connection, select(func.count()).select_from(questions), questions.c.first_id
    )
    own = count.where(_ANSWERED, questions.c.holder == annotator)
    return connection.execute(count.where(_OPEN)).scalar_one(), connection.execute(own).scalar_one()
