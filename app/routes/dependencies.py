"""The dependencies and parameter types that routes share."""

from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request
from pydantic import Field
from starlette.datastructures import UploadFile

from spred_reid.catalog.tables import MAX_ID
from spred_reid.formats.files import uploaded
from spred_reid.formats.records import File
from spred_reid.service.crops.browse import CropId
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.installation import Installation


# These are async only so that FastAPI does not send them to a worker thread.
async def _live(request: Request) -> LiveGallery:
    live: LiveGallery = request.app.state.live
    return live


async def _installation(request: Request) -> Installation:
    installation, api_key = (await _live(request)).installation, request.scope.get("api_key")
    return installation.used_by(api_key.name, api_key.sites) if api_key else installation


def as_file(upload: UploadFile) -> File:
    return uploaded(upload.filename or "the upload", upload.file)


Live = Annotated[LiveGallery, Depends(_live)]
CallerInstallation = Annotated[Installation, Depends(_installation)]
Id = Annotated[int, Path(ge=0, le=MAX_ID)]
After = Annotated[int, Query(ge=0, le=MAX_ID, description="Only items with a higher id.")]
Before = Annotated[int, Query(ge=0, le=MAX_ID, description="Only items with a lower id.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
CropIds = Annotated[list[CropId], Field(max_length=1000)]
CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}
