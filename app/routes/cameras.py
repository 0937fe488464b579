"""Cameras."""

from fastapi import APIRouter

from spred_reid.app.auth import allow
from spred_reid.app.routes.dependencies import Home, Id
from spred_reid.catalog.cameras import Camera
from spred_reid.service.crops import cameras

router = APIRouter(prefix="/cameras", tags=["cameras"])


@router.get("", dependencies=[allow("annotator", "investigator")])
def list_cameras(home: Home) -> list[cameras.CameraView]:
    return cameras.list_cameras(home)


@router.patch("/{camera_id}", dependencies=[allow()])
def change(home: Home, camera_id: Id, body: cameras.Change) -> Camera:
    """Rename, disable or enable a camera."""
    return cameras.change(home, camera_id, body)
