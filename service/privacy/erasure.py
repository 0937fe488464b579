"""Erase crops for good, and give a receipt."""

from datetime import datetime

from pydantic import BaseModel

from spred_reid.catalog import crop_sets, deletion, holds, releases, updates
from spred_reid.common.errors import ConflictError
from spred_reid.common.times import now
from spred_reid.service.access import audit
from spred_reid.service.installation import Installation
from spred_reid.service.privacy.ledger import commit
from spred_reid.service.privacy.targets import Target, resolve


class Receipt(BaseModel):
    dry_run: bool
    at: datetime
    by: str
    crops: int
    crop_ids: list[int]
    copies: list[int]
    """Crops that stay, though they have the same bytes as one that goes."""
    releases: list[int]
    """Those whose weights learned from the crops. `spred-reid retrain` replaces them."""
    holds: list[int]
    """In force on the crops. They must be lifted first."""
    cancelled_update: int | None = None
    """It was working on the crops. Run it again."""


def erase(installation: Installation, target: Target, *, dry_run: bool = False) -> Receipt:
    """When it returns, nothing that this installation stores holds their images or vectors."""
    why, database = audit.stated(target.case, target.reason), installation.database
    with database.read() as connection:
        chosen, hashes = resolve(connection, target)
        found = deletion.fingerprints(connection, sorted(chosen))
        crop_ids = sorted(found)
        running = updates.latest(connection, state="running")
        receipt = Receipt(
            dry_run=dry_run,
            at=now(),
            by=installation.actor,
            crops=len(crop_ids),
            crop_ids=crop_ids,
            copies=sorted(crop_sets.copies(connection, crop_ids)),
            releases=releases.trained_on(connection, crop_ids),
            holds=holds.on(connection, crop_ids),
            cancelled_update=running.id
            if running and deletion.in_scratch(connection, crop_ids)
            else None,
        )
    if dry_run:
        return receipt
    if receipt.holds:
        raise ConflictError(f"Hold {receipt.holds[0]} keeps some of these crops. Lift it first.")
    installation.record("erased", crops=crop_ids, releases=receipt.releases, **why)
    commit(installation, found, hashes)
    return receipt
