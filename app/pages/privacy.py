"""The auditor's page, and erasing from the pages."""

from typing import Annotated, Literal, get_args

from fastapi import APIRouter, Form, Request, Response

from spred_reid.app.auth import allow
from spred_reid.app.pages import html
from spred_reid.app.routes.dependencies import Before, CallerInstallation, Id
from spred_reid.service.access import audit
from spred_reid.service.audit_writer import Action
from spred_reid.service.privacy import erasure, legal_holds, targets

router = APIRouter(prefix="/ui", include_in_schema=False)
_PER_PAGE = 50
_MOST_PICTURES = 120


@router.get("/audit", dependencies=[allow("auditor")])
def log(
    request: Request,
    installation: CallerInstallation,
    before: Before = 0,
    actor: str = "",
    action: Action | Literal[""] = "",
) -> Response:
    found = audit.list_records(
        installation, before=before, limit=_PER_PAGE, actor=actor, action=action or None
    )
    shown = {
        "actor": actor,
        "action": action,
        "actions": get_args(Action),
        "more": len(found) == _PER_PAGE,
    }
    return html.render(
        request, "audit", found=found, holds=legal_holds.list_holds(installation), **shown
    )


@router.post("/audit/verify", dependencies=[allow("auditor")])
def verify(request: Request, installation: CallerInstallation) -> Response:
    return html.render(request, "verified", log=audit.verify(installation))


@router.post("/holds/{hold_id}/lift", dependencies=[allow()])
def lift(installation: CallerInstallation, hold_id: Id) -> Response:
    legal_holds.lift(installation, hold_id)
    return html.refresh()


@router.post("/erasures", dependencies=[allow()])
def erase_target(
    request: Request,
    installation: CallerInstallation,
    target: Annotated[targets.Target, Form()],
    previewed: str | None = None,
) -> Response:
    """Show who and what would go. Erase it once the preview's digest is sent back."""
    receipt = erasure.erase(installation, target, dry_run=previewed is None, previewed=previewed)
    tracks = erasure.one_per_track(installation, receipt) if receipt.dry_run else []
    response = html.render(request, "receipt", receipt=receipt, tracks=tracks, most=_MOST_PICTURES)
    if not receipt.dry_run:
        response.headers["HX-Trigger"] = '{"erased": {"target": "body"}}'
    return response
