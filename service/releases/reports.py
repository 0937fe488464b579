"""Show releases with their gate reports, and export their weights."""

from datetime import datetime

from pydantic import BaseModel

from spred_reid.catalog import releases
from spred_reid.catalog.database import read_head
from spred_reid.catalog.releases import Release, Verdict
from spred_reid.service.evaluation.gates import Gate
from spred_reid.service.evaluation.query_changes import QueryChange
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts


class ReleaseView(BaseModel):
    id: int
    live: bool
    verdict: Verdict
    pruned: bool
    """Whether its weights have been deleted."""
    tainted: bool
    """Whether its weights learned from someone who has since been erased."""
    parent_id: int | None
    update_id: int
    created_at: datetime
    recipe: str
    backbone: str
    precision: str
    old_share: float
    training_seconds: float
    """The time spent on pseudo-labels and training. After a kill, only the resumed part counts."""
    site_scores: dict[str, float]
    """Held-out mAP by site."""
    calibrated_on: int | None
    """The number of people behind the no-match threshold; null when uncalibrated."""
    gates: list[Gate]
    query_changes: list[QueryChange]
    """The held-out queries that got worse, then those that got better."""


def list_releases(installation: Installation) -> list[ReleaseView]:
    with installation.database.read() as connection:
        live_id = read_head(connection).release_id
        return [_view(release, live_id) for release in releases.every(connection)]


def show(installation: Installation, release_id: int) -> ReleaseView:
    with installation.database.read() as connection:
        return _view(releases.get(connection, release_id), read_head(connection).release_id)


def checkpoint(installation: Installation, release_id: int) -> bytes:
    """Return a release's weights as a safetensors file from which an update can start."""
    with installation.database.read() as connection:
        data = artifacts.load(installation, releases.get(connection, release_id), "checkpoint")
    installation.record("exported", what="weights", release=release_id)
    return data


def _view(release: Release, live_id: int | None) -> ReleaseView:
    people = release.calibration["people"] if release.calibration else None
    return ReleaseView(
        **vars(release),
        query_changes=release.shifts,
        live=release.id == live_id,
        pruned=not release.files,
        calibrated_on=people,
    )
