"""Seeing crops."""

from fastapi import APIRouter, Response

from spred_reid.app.auth import allow
from spred_reid.app.routes.dependencies import After, CallerInstallation, Id, Limit
from spred_reid.indexer import images
from spred_reid.service.crops import browse

router = APIRouter(prefix="/crops", tags=["crops"])
_VIEWERS = allow("annotator", "investigator")


@router.get("", dependencies=[_VIEWERS])
def list_crops(
    installation: CallerInstallation, batch: str | None = None, after: After = 0, limit: Limit = 100
) -> browse.CropPage:
    return browse.list_crops(installation, batch=batch, after=after, limit=limit)


@router.get(
    "/{crop_id}/image",
    dependencies=[_VIEWERS],
    response_class=Response,
    responses={200: {"content": {"image/*": {}}}},
)
def image(installation: CallerInstallation, crop_id: Id, viewable: bool = False) -> Response:
    """The bytes as they were uploaded; with `viewable`, a JPEG of a TIFF or a HEIC."""
    data = browse.view(installation, crop_id)
    data, media_type = images.for_browser(data) if viewable else (data, images.media_type(data))
    headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "private, no-store"}
    return Response(data, headers=headers, media_type=media_type)
