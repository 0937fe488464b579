"""Browsing and mending identities."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from spred_reid.app.auth import allow
from spred_reid.app.pages import html
from spred_reid.app.routes.dependencies import After, CallerInstallation
from spred_reid.app.routes.identities import Merge, Removal, Rename, Split
from spred_reid.service.labels import identities
from spred_reid.service.labels.identities import Detail

router = APIRouter(
    prefix="/ui/identities", include_in_schema=False, dependencies=[allow("annotator")]
)
_PER_PAGE = 48


@router.get("")
def browse(
    request: Request, installation: CallerInstallation, containing: str = "", after: After = 0
) -> Response:
    found = identities.list_identities(
        installation, site=None, containing=containing, after=after, limit=_PER_PAGE
    )
    more = len(found) == _PER_PAGE
    return html.render(request, "identities", found=found, containing=containing, more=more)


@router.get("/one")
def show(
    request: Request, installation: CallerInstallation, site: str, name: str, after: After = 0
) -> Response:
    return html.render(
        request, "identity", who=identities.show(installation, site, name, after=after)
    )


@router.post("/rename")
def rename(
    request: Request, installation: CallerInstallation, form: Annotated[Rename, Form()]
) -> Response:
    return _to(request, identities.rename(installation, form.site, form.name, form.to))


@router.post("/merge")
def merge(
    request: Request, installation: CallerInstallation, form: Annotated[Merge, Form()]
) -> Response:
    return _to(request, identities.merge(installation, form.site, form.name, form.into))


@router.post("/split")
def split(
    request: Request, installation: CallerInstallation, form: Annotated[Split, Form()]
) -> Response:
    new = identities.split(installation, form.site, form.name, form.crop_ids, form.to)
    return _to(request, new)


@router.post("/remove")
def remove(installation: CallerInstallation, form: Annotated[Removal, Form()]) -> Response:
    identities.remove(installation, form.site, form.name, form.crop_ids)
    return html.refresh()


def _to(request: Request, who: Detail) -> Response:
    return html.go(request, "/ui/identities/one", site=who.site, name=who.name)
