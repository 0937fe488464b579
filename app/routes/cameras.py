"""Routes that list and change cameras."""

from fastapi import APIRouter

from spred_reid.app.auth import allow
from spred_reid.app.routes.dependencies import CallerInstallation, Id
from spred_reid.catalog.cameras import Camera
from spred_reid.service.crops import cameras
from spred_reid.service.gallery import camera_map

router = APIRouter(prefix="/cameras", tags=["cameras"])


@router.get("", dependencies=[allow("annotator", "investigator")])
def list_cameras(installation: CallerInstallation) -> list[cameras.CameraView]:
    return cameras.list_cameras(installation)


@router.get("/maps", dependencies=[allow("investigator")])
def list_maps(installation: CallerInstallation) -> list[camera_map.CameraMap]:
    """Say which cameras lead to which, in what time, and whose clock is off."""
    return camera_map.maps(installation)


@router.patch("/{camera_id}", dependencies=[allow()])
def change(installation: CallerInstallation, camera_id: Id, body: cameras.Change) -> Camera:
    """Rename, disable or enable a camera."""
    return cameras.change(installation, camera_id, body)
