"""List crops, and fetch their images for people to see."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field

from spred_reid.catalog import batches, crops
from spred_reid.catalog.cameras import crop_ids as crops_of_cameras
from spred_reid.catalog.crops import Crop
from spred_reid.catalog.tables import MAX_ID
from spred_reid.service.crops.cameras import select as select_cameras
from spred_reid.service.installation import Installation
from spred_reid.service.storage import image_store


class CropPage(BaseModel):
    crops: list[Crop]
    next: int | None
    """Pass this as `after` for the next page; null on the last."""


def list_crops(
    installation: Installation,
    *,
    batch: str | None,
    after: int,
    limit: int,
    sites: Sequence[str] = (),
    cameras: Sequence[str] = (),
) -> CropPage:
    with installation.database.read() as connection:
        batch_id = batches.get(connection, batch).id if batch else None
        if sites or cameras:
            chosen = select_cameras(connection, sites, cameras)
            ids = crops_of_cameras(
                connection, chosen, batch_id=batch_id, after=after, limit=limit + 1
            )
            found = [crop for _, crop in sorted(crops.describe(connection, ids).items())]
        else:
            found = crops.page(connection, batch_id=batch_id, after=after, limit=limit + 1)
    return CropPage(crops=found[:limit], next=found[limit - 1].crop_id if found[limit:] else None)


def describe(installation: Installation, crop_ids: Sequence[int]) -> list[Crop]:
    """Return each crop once, in the order given. Raise if any does not exist."""
    with installation.database.read() as connection:
        found = crops.describe(connection, crop_ids)
    for crop_id in set(crop_ids) - found.keys():
        raise crops.not_found(crop_id)
    return [found[crop_id] for crop_id in dict.fromkeys(crop_ids)]


def view(installation: Installation, crop_id: int) -> bytes:
    """Return a crop's image, and record in the audit log that it was viewed."""
    data = image_store.crop_image(installation, crop_id)
    installation.record("viewed", crop=crop_id)
    return data


CropId = Annotated[int, Field(ge=0, le=MAX_ID)]
