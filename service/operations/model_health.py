"""Warn of a model that has gone stale, and of cameras that have changed under it."""

from collections.abc import Sequence
from datetime import timedelta

from spred_reid.catalog import releases
from spred_reid.catalog.cameras import Camera
from spred_reid.common.times import now
from spred_reid.service.evaluation.camera_checks import CameraCheck
from spred_reid.service.installation import Installation


def warnings(installation: Installation, cameras: Sequence[Camera]) -> list[str]:
    """`cameras` are those that the caller may see."""
    with installation.database.read() as connection:
        live, newest = releases.live(connection), releases.newest(connection)
    if live is None or newest is None:
        return []
    found = [
        f"Camera {camera.name!r} at {camera.site!r} {concern}, as update {newest.update_id} found. "
        "Check the camera. If the change is meant, the next updates learn it."
        for camera in cameras
        for concern in CameraCheck(**newest.camera_checks.get(str(camera.id), {})).concerns
    ]
    age = now() - live.created_at
    outdated = any(camera.last_seen and camera.last_seen > live.created_at for camera in cameras)
    if outdated and age > timedelta(days=installation.settings.stale_after_days):
        found.append(
            f"Release {live.id} is {age / timedelta(days=1):.0f} days old, and newer crops have "
            "come. The summaries in GET /updates say why no update has replaced it."
        )
    return found
