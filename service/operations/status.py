"""The state of an installation at a glance."""

from datetime import datetime
from importlib.metadata import version

from pydantic import BaseModel

from spred_reid.catalog import crops, updates
from spred_reid.common.errors import ReidError
from spred_reid.common.times import now
from spred_reid.service import device
from spred_reid.service.crops.cameras import CameraView, list_cameras
from spred_reid.service.device import Choice
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.installation import Installation
from spred_reid.service.operations import model_health
from spred_reid.service.privacy import retention
from spred_reid.service.updates import requests, schedule
from spred_reid.service.updates.requests import UpdateView


class Serving(BaseModel):
    """What this process really uses, read from the loaded model."""

    provider: str
    precision: str
    index: str
    indexed: int
    calibrated: bool


class Status(BaseModel):
    version: str
    release: int | None
    release_age_seconds: int | None
    device: str
    runtimes: list[Choice]
    """Where each runtime computes on the machine that answers, and why."""
    catalogue: str
    blobs: str
    serving: Serving | None
    counts: dict[str, int]
    cameras: list[CameraView]
    last_update: UpdateView | None
    next_update: datetime | None
    schedule: str
    timezone: str
    warnings: list[str]


def status(live: LiveGallery, caller: Installation) -> Status:
    """A caller who is limited to some sites sees their counts, and nothing of updates."""
    installation, settings = caller, live.installation.settings
    with installation.database.read() as connection:
        counts = crops.counts(connection)
        last = None if installation.sites else updates.latest(connection)
    try:
        gallery = live.current()
    except ReidError:  # None is live, or the warnings say why it will not load.
        gallery = None
    on_gpu = gallery.embedder.on_gpu if gallery else device.uses_gpu(settings, "onnxruntime")
    failure = live.load_failure
    warnings = [str(failure)] if failure else []
    warnings += retention.warnings(installation) + schedule.warnings(installation)
    cameras = list_cameras(installation)
    warnings += device.warnings(settings) + model_health.warnings(installation, cameras)
    if last and last.state == "queued" and last.heartbeat_at is None:
        warnings.append(f"Update {last.id} waits for `spred-reid worker` to take it.")
    return Status(
        version=version("spred-reid"),
        release=gallery.release.id if gallery else None,
        release_age_seconds=round((now() - gallery.release.created_at).total_seconds())
        if gallery
        else None,
        device="cuda" if on_gpu else "cpu",
        runtimes=device.survey(settings),
        catalogue="sqlite" if installation.database.embedded else "postgresql",
        blobs="s3" if settings.blob_url else "folder",
        serving=Serving(
            provider=gallery.embedder.provider,
            precision=gallery.embedder.precision,
            index=gallery.index.kind,
            indexed=counts["searchable"] if installation.sites else len(gallery.index),
            calibrated=any(
                site.by_times or site.by_labels
                for site in gallery.sites
                if installation.sites is None or site.name in installation.sites
            ),
        )
        if gallery
        else None,
        counts=counts,
        cameras=cameras,
        last_update=requests.show(installation, last.id) if last else None,
        next_update=schedule.next_due(settings, now()),
        schedule=settings.schedule,
        timezone=str(settings.timezone),
        warnings=warnings,
    )
