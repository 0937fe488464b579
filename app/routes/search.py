"""Routes that search the gallery and export what was found."""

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
from spred_reid.service.gallery.search import MAX_K, Query, Ranking, search

router = APIRouter(tags=["search"], dependencies=[allow("investigator")])


class Case(BaseModel):
    crop_ids: CropIds
    case: str | None = None
    reason: str | None = None


@router.post("/query")
async def query(
    request: Request,
    live: Live,
    installation: CallerInstallation,
    image: Annotated[list[UploadFile] | None, File(description="Crops of one person.")] = None,
    crop_id: Annotated[list[CropId] | None, Form(description="Stored ones.")] = None,
    k: Annotated[int, Form(ge=1, le=MAX_K)] = 10,
    site: Annotated[list[str] | None, Form()] = None,
    camera: Annotated[list[str] | None, Form()] = None,
    since: Annotated[str | None, Form()] = None,
    until: Annotated[str | None, Form(description="A date covers its whole day.")] = None,
    rerank: Annotated[bool, Form(description="Reorder by shared neighbours.")] = False,
    group: Annotated[Literal["track"] | None, Form(description="One crop of each.")] = None,
    case: Annotated[str | None, Form(description="For the audit log.")] = None,
    reason: Annotated[str | None, Form(description="For the audit log.")] = None,
) -> Ranking:
    """Rank the stored crops by likeness to a person. The images sent are not kept."""
    # A browser sends a file field that was left empty as a file with no name and no bytes.
    sent = [file for file in image or () if file.filename or file.size]
    images = [(file.filename or "the image", await file.read(MAX_BYTES + 1)) for file in sent]
    sites, cameras = (list(filter(None, values or ())) for values in (site, camera))
    queue: Queue = request.app.state.queue
    asked = Query(
        images, crop_id or (), k, sites, cameras, since, until, rerank, group, case, reason
    )
    return await queue.run(partial(search, live, asked, installation))


Searched = Annotated[Ranking, Depends(query)]


@router.post(
    "/export", response_class=Response, responses={200: {"content": {"application/zip": {}}}}
)
def export(installation: CallerInstallation, body: Case) -> Response:
    """Export a zip of the images of a case's confirmed hits, with a CSV that describes them."""
    archive = case_export.export(installation, body.crop_ids, body.case, body.reason)
    headers = {"Content-Disposition": 'attachment; filename="case.zip"'}
    return Response(archive, headers=headers, media_type="application/zip")
