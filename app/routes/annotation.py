"""Routes for the annotation queue, and for answers that contradict the identities."""

from typing import Annotated

from fastapi import APIRouter, Body, Query

from spred_reid.app.auth import allow
from spred_reid.app.routes.dependencies import After, CallerInstallation, Id, Limit
from spred_reid.service.labels import contradictions, queue

router = APIRouter(prefix="/labels", tags=["labels"], dependencies=[allow("annotator")])


@router.get("/queue")
def next_questions(
    installation: CallerInstallation, limit: Annotated[int, Query(ge=1, le=100)] = 5
) -> queue.Queue:
    """Are these two the same person? The questions are kept for the caller for 15 minutes."""
    return queue.queue(installation, limit)


@router.post("/queue/undo")
def undo(installation: CallerInstallation) -> queue.Asked:
    """Withdraw the caller's latest answer, and give its question again."""
    return queue.undo(installation)


@router.post("/queue/{question_id}", status_code=204)
def answer(
    installation: CallerInstallation,
    question_id: Id,
    answer: Annotated[queue.Answer, Body(embed=True)],
) -> None:
    queue.answer(installation, question_id, answer)


@router.get("/contradictions")
def list_contradictions(
    installation: CallerInstallation, after: After = 0, limit: Limit = 100
) -> list[contradictions.Contradiction]:
    return contradictions.list_contradictions(installation, after=after, limit=limit)


@router.post("/contradictions/{pair_id}", status_code=204)
def settle(
    installation: CallerInstallation, pair_id: Id, same: Annotated[bool, Body(embed=True)]
) -> None:
    """Say which is true. Identities are merged, or the second crop leaves its identity, to fit."""
    contradictions.settle(installation, pair_id, same=same)
