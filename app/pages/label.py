"""The annotator's queue."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from spred_reid.app.auth import allow
from spred_reid.app.pages import html
from spred_reid.app.routes.dependencies import After, CallerInstallation, Id
from spred_reid.service.labels import contradictions, queue

router = APIRouter(prefix="/ui", include_in_schema=False, dependencies=[allow("annotator")])
_AHEAD = 4  # questions on the page, all but the first hidden with their pictures loaded
_PER_PAGE = 20


@router.get("/label")
def page(request: Request, installation: CallerInstallation) -> Response:
    asked = queue.queue(installation, _AHEAD)
    return html.render(request, "deck" if html.is_scripted(request) else "label", queue=asked)


@router.get("/contradictions")
def list_contradictions(
    request: Request, installation: CallerInstallation, after: After = 0
) -> Response:
    found = contradictions.list_contradictions(installation, after=after, limit=_PER_PAGE)
    return html.render(request, "contradictions", found=found, more=len(found) == _PER_PAGE)


@router.post("/contradictions/{pair_id}")
def settle(
    installation: CallerInstallation, pair_id: Id, same: Annotated[bool, Form()]
) -> Response:
    contradictions.settle(installation, pair_id, same=same)
    return html.refresh()
