"""The investigator's page."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from spred_reid.app.auth import allow
from spred_reid.app.pages import charts, html
from spred_reid.app.routes.dependencies import CallerInstallation
from spred_reid.app.routes.search import Searched, Traced
from spred_reid.service.crops import cameras
from spred_reid.service.crops.browse import CropId
from spred_reid.service.gallery.query import MAX_IMAGES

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


@router.post("/route")
async def route(request: Request, found: Traced) -> Response:
    ruled_out = len((await request.form()).getlist("wrong_crop_id"))
    return html.render(request, "route", route=found, ruled_out=ruled_out)
