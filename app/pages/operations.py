"""The admin's pages: updates, releases, batches and cameras."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from spred_reid.app.auth import allow
from spred_reid.app.pages import charts, html
from spred_reid.app.routes.dependencies import Before, CallerInstallation, Id
from spred_reid.catalog.tables import MAX_ID
from spred_reid.common.times import now
from spred_reid.service.crops import batch_admin, cameras
from spred_reid.service.gallery import camera_map
from spred_reid.service.releases import promotion, reports
from spred_reid.service.updates import requests, schedule
from spred_reid.service.updates.options import Options

router = APIRouter(prefix="/ui", include_in_schema=False, dependencies=[allow()])
_PER_PAGE = 30


@router.get("/updates")
def list_updates(
    request: Request, installation: CallerInstallation, before: Before = 0
) -> Response:
    found = requests.list_updates(installation, before=before, limit=_PER_PAGE)
    due = schedule.next_due(installation.settings, now())
    return html.render(request, "updates", found=found, due=due, more=len(found) == _PER_PAGE)


@router.post("/updates")
def start_update(request: Request, installation: CallerInstallation) -> Response:
    return html.go(request, f"/ui/updates/{requests.start(installation, Options())}")


@router.get("/updates/{update_id}")
def show_update(request: Request, installation: CallerInstallation, update_id: Id) -> Response:
    found, polled = requests.show(installation, update_id), html.is_scripted(request)
    if polled and found.finished_at:
        return html.refresh()
    return html.render(request, "progress" if polled else "update", update=found)


@router.post("/updates/{update_id}/cancel")
def cancel_update(installation: CallerInstallation, update_id: Id) -> Response:
    requests.cancel(installation, update_id)
    return html.refresh()


@router.get("/releases")
def list_releases(request: Request, installation: CallerInstallation) -> Response:
    found = reports.list_releases(installation)
    live = next((release for release in found if release.live), None)
    effect = promotion.preview_rollback(installation, live.id) if live and live.parent_id else None
    plot = charts.accuracy(found[-_PER_PAGE:])
    return html.render(request, "releases", found=found, plot=plot, live=live, rollback=effect)


@router.get("/releases/{release_id}")
def show_release(request: Request, installation: CallerInstallation, release_id: Id) -> Response:
    found, live_id = reports.show(installation, release_id), installation.database.head().release_id
    return html.render(request, "release", release=found, live_id=live_id)


@router.post("/releases/rollback")
def rollback(request: Request, installation: CallerInstallation, leaving: int) -> Response:
    promotion.rollback(installation, leaving=leaving)
    return html.go(request, "/ui/releases")


@router.post("/releases/{release_id}/promote")
def promote(installation: CallerInstallation, release_id: Id, force: bool = False) -> Response:
    promotion.promote(installation, release_id, force=force)
    return html.refresh()


@router.get("/batches")
def list_batches(
    request: Request, installation: CallerInstallation, before: Before = 0
) -> Response:
    found = batch_admin.list_batches(installation, before=before or MAX_ID, limit=_PER_PAGE)
    return html.render(request, "batches", found=found, more=len(found) == _PER_PAGE)


@router.post("/batches")
def change_batch(
    installation: CallerInstallation,
    name: Annotated[str, Form()],
    site: Annotated[str, Form()],
    aside: Annotated[bool, Form()],
) -> Response:
    batch_admin.set_batch_aside(installation, name, aside=aside, site=site)
    return html.refresh()


@router.get("/cameras")
def list_cameras(request: Request, installation: CallerInstallation) -> Response:
    maps = [(found, charts.camera_ring(found)) for found in camera_map.maps(installation)]
    return html.render(request, "cameras", found=cameras.list_cameras(installation), maps=maps)


@router.post("/cameras/{camera_id}")
def change_camera(
    installation: CallerInstallation, camera_id: Id, form: Annotated[cameras.Change, Form()]
) -> Response:
    cameras.change(installation, camera_id, form)
    return html.refresh()
