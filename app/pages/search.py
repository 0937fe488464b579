"""The investigator's page."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from spred_reid.app.auth import allow
from spred_reid.app.pages import charts, html
from spred_reid.app.routes.dependencies import CallerInstallation
from spred_reid.app.routes.search import Searched
from spred_reid.service.crops import cameras
from spred_reid.service.crops.browse import CropId
from spred_reid.service.gallery.search import MAX_IMAGES

router = APIRouter(
    prefix="/ui/search", include_in_schema=False, dependencies=[allow("investigator")]
)


@router.get("")
def page(request: Request, installation: CallerInstallation) -> Response:
    ready = installation.database.head().release_id is not None
    return html.render(
        request,
        "search",
        cameras=cameras.names_by_site(installation),
        ready=ready,
        most=MAX_IMAGES,
        why=installation.settings.require_reason,
    )


@router.post("")
def results(
    request: Request, ranking: Searched, confirmed: Annotated[list[CropId] | None, Form()] = None
) -> Response:
    timeline = charts.timeline(ranking.matches)
    return html.render(
        request, "results", ranking=ranking, timeline=timeline, confirmed=confirmed or ()
    )
