"""Look at crops and batches, and keep a batch out of training."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field

from spred_reid.catalog import batches, crops
from spred_reid.catalog.crops import Crop
from spred_reid.catalog.tables import MAX_ID
from spred_reid.service.installation import Installation
from spred_reid.service.storage import image_store


class CropPage(BaseModel):
    crops: list[Crop]
    next: int | None
    """Pass this as `after` for the next page; null on the last."""


def list_crops(
    installation: Installation, *, batch: str | None, after: int, limit: int
) -> CropPage:
    with installation.database.read() as connection:
        batch_id = batches.get(connection, batch).id if batch else None
        found = crops.page(connection, batch_id=batch_id, after=after, limit=limit + 1)
    return CropPage(crops=found[:limit], next=found[limit - 1].crop_id if found[limit:] else None)


def describe(installation: Installation, crop_ids: Sequence[int]) -> list[Crop]:
    """Each once, in that order. All must exist."""
    with installation.database.read() as connection:
        found = crops.describe(connection, crop_ids)
    for crop_id in set(crop_ids) - found.keys():
        raise crops.not_found(crop_id)
    return [found[crop_id] for crop_id in dict.fromkeys(crop_ids)]


def view(installation: Installation, crop_id: int) -> bytes:
    """A crop's image, for a person to see."""
    data = image_store.crop_image(installation, crop_id)
    installation.record("viewed", crop=crop_id)
    return data


CropId = Annotated[int, Field(ge=0, le=MAX_ID)]
