"""The routes for erasure, retention, holds and the audit log."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from spred_reid.app.auth import allow
from spred_reid.app.routes.dependencies import CSV, Before, CallerInstallation, CropIds, Id, Limit
from spred_reid.catalog.batches import DEFAULT_SITE
from spred_reid.catalog.holds import Hold
from spred_reid.catalog.journal import Record
from spred_reid.service.access import audit
from spred_reid.service.audit_writer import Action
from spred_reid.service.privacy import clock, erasure, legal_holds
from spred_reid.service.privacy.erasure import Receipt
from spred_reid.service.privacy.targets import Target

router = APIRouter(tags=["privacy"])
_ADMINS, _AUDITORS = [allow()], [allow("auditor")]
Previewed = Annotated[
    str | None, Query(description="A dry run's `digest`. If the crops have changed, none go.")
]


class NewHold(BaseModel, extra="forbid"):
    """A hold on some crops with their tracks, or on a batch."""

    crop_ids: CropIds = []
    batch: str | None = None
    case: str
    reason: str
    days: int = Field(90, ge=1, le=legal_holds.MAX_HOLD_DAYS)


@router.post("/erasures", dependencies=_ADMINS)
def erase_target(
    installation: CallerInstallation,
    target: Target,
    dry_run: bool = False,
    previewed: Previewed = None,
) -> Receipt:
    """Erase crops, a track, an identity or a batch, for good. `dry_run` goes in the URL."""
    return erasure.erase(installation, target, dry_run=dry_run, previewed=previewed)


@router.delete("/crops/{crop_id}", dependencies=_ADMINS)
def erase_crop(installation: CallerInstallation, crop_id: Id, dry_run: bool = False) -> Receipt:
    """Erase one crop, for good."""
    return erasure.erase(installation, Target(crop_ids=[crop_id]), dry_run=dry_run)


@router.delete("/identities/{name:path}", dependencies=_ADMINS)
def erase_identity(
    installation: CallerInstallation, name: str, site: str = DEFAULT_SITE, dry_run: bool = False
) -> Receipt:
    """Erase a person's name, and every crop of theirs."""
    return erasure.erase(installation, Target(identity=name, site=site), dry_run=dry_run)


@router.post("/clock/confirm", dependencies=_ADMINS)
def confirm_clock(installation: CallerInstallation) -> clock.Confirmation:
    """Say that this server's clock is right, so that expiry goes on after a jump."""
    return clock.confirm(installation)


@router.post("/holds", status_code=201, dependencies=[allow("investigator")])
def hold(installation: CallerInstallation, body: NewHold) -> Hold:
    """Keep crops from expiring and from being erased."""
    return legal_holds.hold(installation, **body.model_dump())


@router.get("/holds", dependencies=_AUDITORS)
def list_holds(installation: CallerInstallation) -> list[Hold]:
    return legal_holds.list_holds(installation)


@router.delete("/holds/{hold_id}", status_code=204, dependencies=_ADMINS)
def lift(installation: CallerInstallation, hold_id: Id) -> None:
    legal_holds.lift(installation, hold_id)


@router.get("/audit", dependencies=_AUDITORS)
def list_records(
    installation: CallerInstallation,
    before: Before = 0,
    limit: Limit = 100,
    actor: str | None = None,
    action: Action | None = None,
) -> list[Record]:
    """List the audit log's records, newest first."""
    return audit.list_records(installation, before=before, limit=limit, actor=actor, action=action)


@router.get(
    "/audit/export", dependencies=_AUDITORS, response_class=StreamingResponse, responses=CSV
)
def export(installation: CallerInstallation) -> StreamingResponse:
    return StreamingResponse(audit.export(installation), media_type="text/csv")


@router.get("/audit/verify", dependencies=_AUDITORS)
def verify(installation: CallerInstallation) -> audit.Verified:
    """Check the whole chain of hashes."""
    return audit.verify(installation)
