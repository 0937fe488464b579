"""Look at crops and batches, and keep a batch out of training."""

from collections.abc import Sequence

from pydantic import BaseModel

from spred_reid.catalog import batches, crops
from spred_reid.catalog.batches import Use
from spred_reid.catalog.crops import Crop
from spred_reid.service.installation import Installation
from spred_reid.service.storage import image_store


class CropPage(BaseModel):
    crops: list[Crop]
    next: int | None
    """Pass this as `after` for the next page; null on the last."""


class BatchSummary(BaseModel):
    id: int
    name: str
    site: str
    use: Use
    set_aside: bool
    crops: int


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


def list_batches(
    installation: Installation,
    *,
    after: int = 0,
    before: int | None = None,
    limit: int | None = None,
) -> list[BatchSummary]:
    with installation.database.read() as connection:
        found = batches.page(connection, after=after, before=before, limit=limit)
    return [BatchSummary(**vars(batch), crops=size) for batch, size in found]


def set_batch_aside(installation: Installation, name: str, *, aside: bool) -> None:
    """A batch that is set aside stays searchable, but neither trains nor gates."""
    with installation.database.write() as connection:
        batches.set_aside(connection, [batches.get(connection, name).id], aside=aside)
