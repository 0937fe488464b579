"""Routes that search the gallery, follow a person, and export what was found."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, File, Form, Request, Response, UploadFile
from pydantic import BaseModel

from spred_reid.app.admission import Queue
from spred_reid.app.auth import allow
from spred_reid.app.routes.dependencies import CallerInstallation, CropIds, Live
from spred_reid.indexer.images import MAX_BYTES
from spred_reid.service.crops import case_export
from spred_reid.service.crops.browse import CropId
from spred_reid.service.gallery.query import MAX_IMAGES, MAX_K, Query
from spred_reid.service.gallery.route import LEAST_CONFIDENCE, Route, trace
from spred_reid.service.gallery.search import Ranking, search

router = APIRouter(tags=["search"], dependencies=[allow("investigator")])


class Case(BaseModel):
    crop_ids: CropIds
    case: str | None = None
    reason: str | None = None


async def _asked(
    image: Annotated[list[UploadFile] | None, File(description="Crops of one person.")] = None,
    crop_id: Annotated[list[CropId] | None, Form(description="Stored ones.")] = None,
    seen_camera: Annotated[str | None, Form(description="The camera of the images.")] = None,
    seen_site: Annotated[str | None, Form(description="If several have such a camera.")] = None,
    seen_at: Annotated[str | None, Form(description="When it took them.")] = None,
    site: Annotated[list[str] | None, Form()] = None,
    camera: Annotated[list[str] | None, Form()] = None,
    since: Annotated[str | None, Form()] = None,
    until: Annotated[str | None, Form(description="A date covers its whole day.")] = None,
    case: Annotated[str | None, Form(description="For the audit log.")] = None,
    reason: Annotated[str | None, Form(description="For the audit log.")] = None,
) -> Query:
    # A browser sends a file field that was left empty as a file with no name and no bytes.
    sent = [file for file in image or () if file.filename or file.size]
    return Query(
        images=[(file.filename or "the image", await file.read(MAX_BYTES + 1)) for file in sent],
        crop_ids=crop_id or (),
        seen_camera=seen_camera,
        seen_site=seen_site,
        seen_at=seen_at,
        sites=list(filter(None, site or ())),
        cameras=list(filter(None, camera or ())),
        since=since,
        until=until,
        case=case,
        reason=reason,
    )


Asked = Annotated[Query, Depends(_asked)]


@router.post("/query")
async def query(
    request: Request,
    live: Live,
    installation: CallerInstallation,
    asked: Asked,
    k: Annotated[int, Form(ge=1, le=MAX_K)] = 10,
    rerank: Annotated[bool, Form(description="False ranks each crop by its cosine.")] = True,
    group: Annotated[Literal["track"] | None, Form(description="One crop of each.")] = None,
) -> Ranking:
    """Rank the stored crops by likeness to a person. The images sent are not kept."""
    queue: Queue = request.app.state.queue
    asked = replace(asked, k=k, rerank=rerank, group=group)
    return await queue.run(partial(search, live, asked, installation))


@router.post("/route")
async def route(
    request: Request,
    live: Live,
    installation: CallerInstallation,
    asked: Asked,
    wrong_crop_id: Annotated[
        list[CropId] | None, Form(max_length=MAX_IMAGES, description="Crops of other people.")
    ] = None,
    min_confidence: Annotated[float, Form(gt=0, le=1)] = LEAST_CONFIDENCE,
) -> Route:
    """List the sightings that are probably this person, in the order of time."""
    queue: Queue = request.app.state.queue
    wrong = wrong_crop_id or ()
    return await queue.run(partial(trace, live, asked, installation, wrong, min_confidence))


Searched = Annotated[Ranking, Depends(query)]
Traced = Annotated[Route, Depends(route)]


@router.post(
    "/export", response_class=Response, responses={200: {"content": {"application/zip": {}}}}
)
def export(installation: CallerInstallation, body: Case) -> Response:
    """Export a zip of the images of a case's confirmed hits, with a CSV that describes them."""
    archive = case_export.export(installation, body.crop_ids, body.case, body.reason)
    headers = {"Content-Disposition": 'attachment; filename="case.zip"'}
    return Response(archive, headers=headers, media_type="application/zip")
