"""List batches, and keep one out of training."""

from pydantic import BaseModel

from spred_reid.catalog import batches
from spred_reid.catalog.batches import Use
from spred_reid.service.installation import Installation


class BatchSummary(BaseModel):
    id: int
    name: str
    site: str
    use: Use
    set_aside: bool
    crops: int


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
