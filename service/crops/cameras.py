"""List the cameras, find those that have gone silent, and rename or disable one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import cameras, releases
from spred_reid.catalog.cameras import Camera
from spred_reid.common import names
from spred_reid.common.times import now
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings


@dataclass(frozen=True)
class CameraView(Camera):
    silent: bool
    crops: int
    crops_last_day: int
    accuracy: float | None
    """The live release's mAP for held-out queries from this camera, if there were ten."""
    drift: float | None
    """How far its crops had moved from its earlier ones at the last update, if it had enough."""


class Change(BaseModel):
    name: str | None = None
    disabled: bool | None = None
    """A disabled camera's uploads are rejected and its silence is not reported. Its crops stay."""


def silent(connection: Connection, settings: Settings) -> list[Camera]:
    since = now() - timedelta(hours=settings.silent_after_hours)
    return [
        camera
        for camera in cameras.every(connection)
        if not camera.disabled and camera.last_seen and camera.last_seen < since
    ]


def select(connection: Connection, sites: Sequence[str], called: Sequence[str]) -> list[int]:
    """Return the ids of the cameras that a user's filter names. An unknown name is refused."""
    return cameras.named(
        connection,
        [names.clean(site, "site") for site in sites],
        [names.clean(camera, "camera") for camera in called],
    )


def names_by_site(installation: Installation) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    with installation.database.read() as connection:
        for camera in cameras.every(connection):
            found.setdefault(camera.site, []).append(camera.name)
    return found


def list_cameras(installation: Installation) -> list[CameraView]:
    with installation.database.read() as connection:
        found, live = cameras.every(connection), releases.live(connection)
        totals, newest = cameras.volumes(connection), releases.newest(connection)
        recent = cameras.volumes(connection, now() - timedelta(days=1))
        quiet = {camera.id for camera in silent(connection, installation.settings)}
    checks = newest.camera_checks if newest else {}
    return [
        CameraView(
            **vars(camera),
            silent=camera.id in quiet,
            crops=totals[camera.id],
            crops_last_day=recent[camera.id],
            accuracy=live.camera_scores.get(str(camera.id)) if live else None,
            drift=checks.get(str(camera.id), {}).get("drift"),
        )
        for camera in found
    ]


def change(installation: Installation, camera_id: int, wanted: Change) -> Camera:
    with installation.database.write() as connection:
        camera = cameras.get(connection, camera_id)
        if wanted.name is not None:
            cameras.rename(connection, camera, names.clean(wanted.name, "camera"))
        if wanted.disabled is not None:
            cameras.disable(connection, camera, disabled=wanted.disabled)
        changed = cameras.get(connection, camera_id)
    details: dict[str, object] = {}
    if changed.name != camera.name:
        details |= {"name": changed.name, "was": camera.name}
    if changed.disabled != camera.disabled:
        details["disabled"] = changed.disabled
    if details:
        installation.record("camera changed", camera=camera_id, **details)
    return changed
