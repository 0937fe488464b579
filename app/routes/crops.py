"""Routes that list crops and serve their images."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from spred_reid.app.admission import taking_turns
from spred_reid.app.auth import allow
from spred_reid.app.routes.dependencies import After, CallerInstallation, Id, Limit
from spred_reid.indexer import images
from spred_reid.service.crops import browse

router = APIRouter(prefix="/crops", tags=["crops"])
_VIEWERS = allow("annotator", "investigator")
Names = Annotated[list[str] | None, Query(description="Only these. May be repeated.")]


@router.get("", dependencies=[_VIEWERS])
def list_crops(
    installation: CallerInstallation,
    batch: str | None = None,
    site: Names = None,
    camera: Names = None,
    after: After = 0,
    limit: Limit = 100,
) -> browse.CropPage:
    return browse.list_crops(
        installation, batch=batch, sites=site or (), cameras=camera or (), after=after, limit=limit
    )


@router.get(
    "/{crop_id}/image",
    dependencies=[_VIEWERS, taking_turns("images")],
    response_class=Response,
    responses={200: {"content": {"image/*": {}}}},
)
def image(installation: CallerInstallation, crop_id: Id, viewable: bool = False) -> Response:
    """Get the bytes as they were uploaded. With `viewable`, a TIFF or a HEIC becomes a JPEG."""
    data = browse.view(installation, crop_id)
    data, media_type = images.for_browser(data) if viewable else (data, images.media_type(data))
    headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "private, no-store"}
    return Response(data, headers=headers, media_type=media_type)
