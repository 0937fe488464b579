"""Routes for the status, the health probes and the metrics."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from spred_reid.app.auth import allow
from spred_reid.app.routes.dependencies import CallerInstallation, Live
from spred_reid.common.errors import ForbiddenError
from spred_reid.service.operations.status import Status, status

router = APIRouter(tags=["health"])
_STAFF = allow("investigator", "annotator", "auditor")


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """Succeed whenever the process is running."""
    return {"status": "ok"}


@router.get("/readyz")
def ready(installation: CallerInstallation, live: Live) -> dict[str, str]:
    """Succeed once the catalogue answers and the live release, if there is one, is loaded."""
    if installation.database.head().release_id:
        live.current()
    return {"status": "ok"}


@router.get("/status", dependencies=[_STAFF])
def show_status(live: Live, installation: CallerInstallation) -> Status:
    return status(live, installation)


@router.get(
    "/metrics",
    dependencies=[_STAFF],
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}},
)
def metrics(request: Request, installation: CallerInstallation) -> Response:
    """Get the metrics in Prometheus's text format."""
    if installation.sites:
        raise ForbiddenError("The metrics cover every site. Use a key that is not limited.")
    return Response(request.app.state.metrics.render(), media_type=CONTENT_TYPE_LATEST)
