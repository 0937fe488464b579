"""Show releases with their gate reports, and export their weights."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import profiles, releases
from spred_reid.catalog.database import read_head
from spred_reid.catalog.releases import Release, Verdict
from spred_reid.service.evaluation.gates import Gate
from spred_reid.service.evaluation.query_changes import QueryChange
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts

Calibrated = Literal["times", "labels"]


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
    calibrated_sites: dict[str, Calibrated]
    """The sites that get a verdict, and what each one's rests on."""
    calibrated_on: int | None
    """The number of labelled people behind the verdicts, if there are any."""
    gates: list[Gate]
    query_changes: list[QueryChange]
    """The held-out queries that got worse, then those that got better."""


def list_releases(installation: Installation) -> list[ReleaseView]:
    with installation.database.read() as connection:
        return [_view(connection, release) for release in releases.every(connection)]


def show(installation: Installation, release_id: int) -> ReleaseView:
    with installation.database.read() as connection:
        return _view(connection, releases.get(connection, release_id))


def checkpoint(installation: Installation, release_id: int) -> bytes:
    """Return a release's weights as a safetensors file from which an update can start."""
    with installation.database.read() as connection:
        data = artifacts.load(installation, releases.get(connection, release_id), "checkpoint")
    installation.record("exported", what="weights", release=release_id)
    return data


def _view(connection: Connection, release: Release) -> ReleaseView:
    by_labels = release.calibration or {}
    fitted = profiles.of_release(connection, release.id).values()
    calibrated: dict[str, Calibrated] = dict.fromkeys(by_labels, "labels")
    calibrated |= {one.site: "times" for one in fitted if one.calibration}
    return ReleaseView(
        **vars(release),
        query_changes=release.shifts,
        live=release.id == read_head(connection).release_id,
        pruned=not release.files,
        calibrated_sites=calibrated,
        calibrated_on=sum(site["people"] for site in by_labels.values()) or None,
    )
