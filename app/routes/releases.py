"""Releases. Promotion and rollback answer once the gallery is embedded and the swap is made."""

from typing import Annotated

from fastapi import APIRouter, Query

from spred_reid.app.auth import allow
from spred_reid.app.routes.dependencies import CallerInstallation, Id
from spred_reid.service.releases import promotion, reports
from spred_reid.service.releases.reports import ReleaseView

router = APIRouter(prefix="/releases", tags=["releases"], dependencies=[allow()])


@router.get("")
def list_releases(installation: CallerInstallation) -> list[ReleaseView]:
    return reports.list_releases(installation)


@router.get("/{release_id}")
def show(installation: CallerInstallation, release_id: Id) -> ReleaseView:
    return reports.show(installation, release_id)


@router.post("/{release_id}/promote")
def promote(
    installation: CallerInstallation,
    release_id: Id,
    force: Annotated[bool, Query(description="Overrule any failed gate but parity.")] = False,
) -> ReleaseView:
    return promotion.promote(installation, release_id, force=force)


@router.post("/rollback")
def rollback(
    installation: CallerInstallation,
    leaving: Annotated[
        int | None, Query(ge=1, description="Refuse unless this is the id of the live release.")
    ] = None,
) -> promotion.RolledBack:
    """Go back to the live release's parent, and set aside the crops that the live one added."""
    return promotion.rollback(installation, leaving=leaving)


@router.post("/calibrate")
def calibrate(installation: CallerInstallation) -> ReleaseView:
    """Refit the live release's search and verdicts on the crops and labels there are now."""
    return promotion.recalibrate(installation)
