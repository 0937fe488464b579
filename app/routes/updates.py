"""Starting, following and stopping updates."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from spred_reid.app.auth import allow
from spred_reid.app.routes.dependencies import Before, CallerInstallation, Id, Limit
from spred_reid.service.updates import estimate, requests
from spred_reid.service.updates.options import Options

router = APIRouter(prefix="/updates", tags=["updates"], dependencies=[allow()])


class Started(BaseModel):
    id: int


@router.post("", status_code=202)
def start(
    installation: CallerInstallation, response: Response, options: Options | None = None
) -> Started:
    """Start an update, which waits its turn if another is running."""
    update_id = requests.start(installation, options or Options())
    response.headers["Location"] = f"/updates/{update_id}"
    return Started(id=update_id)


@router.get("")
def list_updates(
    installation: CallerInstallation, before: Before = 0, limit: Limit = 20
) -> list[requests.UpdateView]:
    """List the updates, newest first."""
    return requests.list_updates(installation, before=before, limit=limit)


@router.post("/estimate")
def dry_run(installation: CallerInstallation, options: Options | None = None) -> estimate.Estimate:
    """Say what an update would learn from and how long it would take, by timing the machine."""
    return estimate.estimate(installation, options or Options())


@router.post("/{update_id}/cancel", status_code=202)
def cancel(installation: CallerInstallation, update_id: Id) -> requests.UpdateView:
    """Ask an update to stop. Its state becomes `cancelled` within seconds."""
    return requests.cancel(installation, update_id)


@router.get("/{update_id}")
def show(installation: CallerInstallation, update_id: Id) -> requests.UpdateView:
    return requests.show(installation, update_id)
