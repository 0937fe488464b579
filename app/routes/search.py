"""POST /query."""

from typing import Annotated

from fastapi import APIRouter, File, Form, UploadFile

from spred_reid.app.guard import allow
from spred_reid.app.routes.context import Live
from spred_reid.catalog.tables import MAX_ID
from spred_reid.indexer.images import MAX_BYTES
from spred_reid.service.search import MAX_K, Query, Ranking, search

router = APIRouter(tags=["search"])


# Not async: FastAPI then runs it in a worker thread, so inference cannot stall the event loop.
@router.post("/query", dependencies=[allow("investigator")])
def query(
    live: Live,
    image: Annotated[list[UploadFile] | None, File(description="Crops of one person.")] = None,
    crop_id: Annotated[int | None, Form(ge=0, le=MAX_ID)] = None,
    k: Annotated[int, Form(ge=1, le=MAX_K)] = 10,
    site: Annotated[list[str] | None, Form()] = None,
    camera: Annotated[list[str] | None, Form()] = None,
    since: Annotated[str | None, Form()] = None,
    until: Annotated[str | None, Form()] = None,
) -> Ranking:
    """Rank the stored crops by likeness to a person. The images sent are not kept."""
    images = [(file.filename or "the image", file.file.read(MAX_BYTES + 1)) for file in image or ()]
    sites, cameras = (list(filter(None, values or ())) for values in (site, camera))
    return search(live, Query(images, crop_id, k, sites, cameras, since, until))
