"""POST /query."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, File, Form, Request, UploadFile

from spred_reid.app.guard import allow
from spred_reid.app.queue import Queue
from spred_reid.app.routes.context import Live
from spred_reid.catalog.tables import MAX_ID
from spred_reid.indexer.images import MAX_BYTES
from spred_reid.service.search import MAX_K, Query, Ranking, search

router = APIRouter(tags=["search"])


@router.post("/query", dependencies=[allow("investigator")])
async def query(
    request: Request,
    live: Live,
    image: Annotated[list[UploadFile] | None, File(description="Crops of one person.")] = None,
    crop_id: Annotated[int | None, Form(ge=0, le=MAX_ID)] = None,
    k: Annotated[int, Form(ge=1, le=MAX_K)] = 10,
    site: Annotated[list[str] | None, Form()] = None,
    camera: Annotated[list[str] | None, Form()] = None,
    since: Annotated[str | None, Form()] = None,
    until: Annotated[str | None, Form()] = None,
    rerank: Annotated[bool, Form(description="Reorder by shared neighbours.")] = False,
) -> Ranking:
    """Rank the stored crops by likeness to a person. The images sent are not kept."""
    images = [
        (file.filename or "the image", await file.read(MAX_BYTES + 1)) for file in image or ()
    ]
    sites, cameras = (list(filter(None, values or ())) for values in (site, camera))
    queue: Queue = request.app.state.queue
    asked = Query(images, crop_id, k, sites, cameras, since, until, rerank)
    return await queue.run(partial(search, live, asked))
