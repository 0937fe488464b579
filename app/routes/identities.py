"""Routes that list and correct the people who have been labelled."""

from fastapi import APIRouter
from pydantic import BaseModel

from spred_reid.app.auth import allow
from spred_reid.app.routes.dependencies import After, CallerInstallation, CropIds, Limit
from spred_reid.catalog.batches import DEFAULT_SITE
from spred_reid.service.labels import identities
from spred_reid.service.labels.identities import Detail, Summary

router = APIRouter(prefix="/identities", tags=["identities"], dependencies=[allow("annotator")])


class Named(BaseModel):
    name: str
    site: str = DEFAULT_SITE


class Rename(Named):
    to: str


class Merge(Named):
    into: str


class Removal(Named):
    crop_ids: CropIds


class Split(Removal):
    to: str | None = None
    """The new identity's name, which is generated unless given."""


@router.get("")
def list_identities(
    installation: CallerInstallation,
    site: str | None = None,
    containing: str = "",
    after: After = 0,
    limit: Limit = 100,
) -> list[Summary]:
    return identities.list_identities(
        installation, site=site, containing=containing, after=after, limit=limit
    )


@router.get("/{name:path}")
def show(
    installation: CallerInstallation,
    name: str,
    site: str = DEFAULT_SITE,
    after: After = 0,
    limit: Limit = 100,
) -> Detail:
    """Show an identity with its crops and history."""
    return identities.show(installation, site, name, after=after, limit=limit)


@router.post("/rename")
def rename(installation: CallerInstallation, body: Rename) -> Detail:
    return identities.rename(installation, body.site, body.name, body.to)


@router.post("/merge")
def merge(installation: CallerInstallation, body: Merge) -> Detail:
    return identities.merge(installation, body.site, body.name, body.into)


@router.post("/split")
def split(installation: CallerInstallation, body: Split) -> Detail:
    """Move some crops' tracks to a new identity, and show that."""
    return identities.split(installation, body.site, body.name, body.crop_ids, body.to)


@router.post("/remove")
def remove(installation: CallerInstallation, body: Removal) -> Detail:
    """Take wrong crops' tracks out of an identity. They stay stored."""
    return identities.remove(installation, body.site, body.name, body.crop_ids)
