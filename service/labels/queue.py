"""The annotation queue: hand out questions, turn answers into identities, and undo them."""

from math import ceil
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import crops, identities, pairs, profiles, questions, statements, tracks
from spred_reid.catalog.crops import Crop
from spred_reid.catalog.database import read_head
from spred_reid.catalog.identities import Identity
from spred_reid.catalog.labels import HELD_OUT_SHARE, Why
from spred_reid.catalog.questions import Question
from spred_reid.common.errors import ConflictError
from spred_reid.indexer.context.label_calibration import MIN_PEOPLE
from spred_reid.service.installation import Installation

Answer = Literal["same", "different", "unsure"]
_SAME: dict[Answer, bool | None] = {"same": True, "different": False, "unsure": None}
_FRAMES = 4


class Side(BaseModel):
    crop: Crop
    frames: list[int]
    """Its id, then those of a few more crops of its track."""


class Asked(BaseModel):
    id: int
    sides: tuple[Side, Side]


class Need(BaseModel):
    """Held-out people, and about how many more people must be labelled to have enough of them."""

    purpose: Literal["gates", "calibration"]
    site: str
    have: int
    need: int
    to_label: int


class Queue(BaseModel):
    questions: list[Asked]
    open: int
    answered: int
    """By the caller."""
    needs: list[Need]


def queue(installation: Installation, limit: int) -> Queue:
    """The next questions, which nobody else is given while this annotator is at work."""
    with installation.database.write() as connection:
        while True:
            found = questions.available(connection, installation.actor, limit)
            if not (moot := [asked.id for asked in found if _is_moot(connection, asked)]):
                break
            questions.withdraw(connection, moot)
        questions.assign(connection, [question.id for question in found], installation.actor)
        shown = [_show(connection, question) for question in found]
    with installation.database.read() as connection:
        still_open, answered = questions.counts(connection, installation.actor)
    return Queue(questions=shown, open=still_open, answered=answered, needs=needs(installation))


def answer(installation: Installation, question_id: int, given: Answer) -> None:
    """Record an answer. Sending the same one again changes nothing."""
    with installation.database.write() as connection:
        question = questions.get(connection, question_id)
        ends = question.first_id, question.second_id
        if question.holder not in {None, installation.actor}:
            raise ConflictError(f"Question {question.id} has gone to another. Take the next.")
        if question.pair_id:
            if (said := pairs.between(connection, *ends)) and said.same == _SAME[given]:
                return
            raise ConflictError(f"Question {question.id} was answered otherwise. Undo that first.")
        installation.record("labelled", pairs=[(*ends, _SAME[given])])
        statements.pair(connection, [(*ends, _SAME[given])], Why(installation.actor, "answer"))
        said = pairs.between(connection, *ends)
        pair_id = said.id if said else None
        questions.assign(connection, [question.id], installation.actor, pair_id)


def undo(installation: Installation) -> Asked:
    """Withdraw the annotator's latest answer, with what followed from it, and ask it again."""
    with installation.database.write() as connection:
        question = questions.last_answered(connection, installation.actor)
        if question is None or question.pair_id is None:
            raise ConflictError("You have no answer to undo. Answer a question first.")
        installation.record("labelled", undo=[question.first_id, question.second_id])
        statements.undo(connection, question.pair_id, installation.actor)
        questions.assign(connection, [question.id], installation.actor)
        return _show(connection, question)


def known_answer(connection: Connection, first_id: int, second_id: int) -> bool | None:
    """Say whether two crops show one person, if that was said or follows from what was."""
    if (said := pairs.between(connection, first_id, second_id)) and said.same is not None:
        return said.same
    one, other = (identities.of_crop(connection, crop_id) for crop_id in (first_id, second_id))
    if one and other and (one == other or _are_told_apart(connection, one, other)):
        return one == other
    return None


def needs(installation: Installation) -> list[Need]:
    with installation.database.read() as connection:
        counts = identities.held_out_counts(connection)
        fitted = profiles.of_release(connection, read_head(connection).release_id or 0).values()
    by_times = {one.site for one in fitted if one.calibration}

    def need(purpose: Literal["gates", "calibration"], site: str, have: int, need: int) -> Need:
        to_label = ceil(max(need - have, 0) / HELD_OUT_SHARE)
        return Need(purpose=purpose, site=site, have=have, need=need, to_label=to_label)

    least = installation.settings.gate_min_people
    return [
        *(need("gates", site, scorable, least) for site, (_, scorable) in counts.items()),
        *(
            need("calibration", site, people, MIN_PEOPLE)
            for site, (people, _) in counts.items()
            if site not in by_times
        ),
    ]


def _are_told_apart(connection: Connection, one: Identity, other: Identity) -> bool:
    if not one.automatic and not other.automatic:
        return True
    ours, theirs = identities.members(connection, [one.id, other.id]).values()
    return pairs.any_differ(connection, [i for i, _ in ours], [i for i, _ in theirs])


def _is_moot(connection: Connection, question: Question) -> bool:
    return known_answer(connection, question.first_id, question.second_id) is not None


def _show(connection: Connection, question: Question) -> Asked:
    ends = [question.first_id, question.second_id]
    found = crops.describe(connection, ends)
    first, second = (
        Side(crop=found[i], frames=tracks.frames(connection, i, _FRAMES)) for i in ends
    )
    return Asked(id=question.id, sides=(first, second))
