"""List batches, keep one out of training, and let it back in."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from spred_reid.catalog import batches, set_aside, updates
from spred_reid.catalog.batches import Batch, Use
from spred_reid.catalog.set_aside import BatchPart
from spred_reid.service.installation import Installation

_BATCHES_NAMED = 5


class BatchSummary(BaseModel):
    id: int
    name: str
    site: str
    use: Use
    crops: int
    set_aside: bool
    """Whether the batch, or any part of it, is kept out of training and the gates."""
    set_aside_by: Literal["admin", "rollback"] | None
    """An admin sets aside later uploads as well. A rollback sets aside certain crops only."""
    crops_set_aside: int


def list_batches(
    installation: Installation,
    *,
    after: int = 0,
    before: int | None = None,
    limit: int | None = None,
) -> list[BatchSummary]:
    with installation.database.read() as connection:
        found = batches.page(connection, after=after, before=before, limit=limit)
    return [_summary(*row) for row in found]


def set_batch_aside(
    installation: Installation, name: str, *, aside: bool, site: str | None = None
) -> None:
    """Set a batch aside or let it in. While aside, it is searchable but neither trains nor gates.

    An update that is using the batch is stopped, since it cannot unlearn it.
    """
    with installation.database.write() as connection:
        batch = batches.get(connection, name, site)
        if aside:
            set_aside.whole_batch(connection, batch.id)
            if in_use := set_aside.in_scratch(connection):
                updates.stop_running(connection, why_stopped(in_use))
        else:
            set_aside.let_batch_in(connection, batch.id)
        installation.record("set aside" if aside else "let in", batch=batch.name, site=batch.site)


def describe(parts: Sequence[BatchPart]) -> str:
    """Return a phrase such as "30 crops of 'monday', 'tuesday'", naming only the first few."""
    named = ", ".join(repr(part.batch) for part in parts[:_BATCHES_NAMED])
    more = f" and {len(parts) - _BATCHES_NAMED} more batches" if parts[_BATCHES_NAMED:] else ""
    return f"{sum(part.crops for part in parts)} crops of {named}{more}"


def why_stopped(parts: Sequence[BatchPart]) -> str:
    """Explain why an update that used these crops could not go on."""
    return f"While it used them, {describe(parts)} were set aside. Run it again without them."


def _summary(batch: Batch, size: int, aside: int) -> BatchSummary:
    return BatchSummary(
        **vars(batch) | {"set_aside": batch.set_aside or aside > 0},
        crops=size,
        set_aside_by="admin" if batch.set_aside else "rollback" if aside else None,
        crops_set_aside=aside,
    )
