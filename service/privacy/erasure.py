"""Erase crops for good, and give a receipt."""

import hashlib
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import crop_sets, deletion, holds, releases, updates
from spred_reid.catalog.identities import Identity
from spred_reid.common.errors import ConflictError
from spred_reid.common.times import now
from spred_reid.service.access import audit
from spred_reid.service.installation import Installation
from spred_reid.service.privacy import clock
from spred_reid.service.privacy.ledger import commit
from spred_reid.service.privacy.targets import Target, resolve


class Person(BaseModel):
    site: str
    name: str
    crops: int
    """How many of their crops are erased."""
    kept: int
    """How many of their crops stay."""


class Receipt(BaseModel):
    dry_run: bool
    at: datetime
    by: str
    crops: int
    crop_ids: list[int]
    digest: str
    """Pass a dry run's digest as `previewed`, to erase only if the crops are still these."""
    identities: list[Person]
    """The people whom the crops are labelled as. The name of one who keeps no crop is erased."""
    copies: list[int]
    """Crops that stay, though they have the same bytes as one that is erased."""
    releases: list[int]
    """The releases whose weights learned from the crops. `spred-reid retrain` replaces them."""
    holds: list[int]
    """The holds in force on the crops. They must be lifted first."""
    cancelled_update: int | None = None
    """The update that was working on the crops. Run it again."""


def erase(
    installation: Installation,
    target: Target,
    *,
    dry_run: bool = False,
    previewed: str | None = None,
) -> Receipt:
    """Erase the target's crops. Once this returns, no store holds their images or vectors.

    `previewed` is the digest of the dry run that someone agreed to.
    """
    why, database = audit.stated(target.case, target.reason), installation.database
    at = clock.believed(installation)
    with database.read() as connection:
        chosen, named = resolve(connection, target)
        found = deletion.fingerprints(connection, sorted(chosen))
        crop_ids = sorted(found)
        running = updates.latest(connection, state="running")
        receipt = Receipt(
            dry_run=dry_run,
            at=now(),
            by=installation.actor,
            crops=len(crop_ids),
            crop_ids=crop_ids,
            digest=hashlib.sha256(str(crop_ids).encode()).hexdigest(),
            identities=_people(connection, crop_ids, named),
            copies=sorted(crop_sets.copies(connection, crop_ids)),
            releases=releases.trained_on(connection, crop_ids),
            holds=holds.on(connection, crop_ids, at),
            cancelled_update=running.id
            if running and deletion.in_scratch(connection, crop_ids)
            else None,
        )
    if previewed not in {None, receipt.digest}:
        raise ConflictError(
            "The crops to erase have changed since they were shown. Nothing was erased. "
            "Ask again, and check what would go."
        )
    if dry_run:
        return receipt
    if receipt.holds:
        raise ConflictError(f"Hold {receipt.holds[0]} keeps some of these crops. Lift it first.")
    installation.record("erased", crops=crop_ids, releases=receipt.releases, **why)
    commit(installation, found, [deletion.name_hash(named.site, named.name)] if named else [])
    return receipt


def one_per_track(installation: Installation, receipt: Receipt) -> list[int]:
    """Return a crop of each track that a dry run would erase, for a person to look at."""
    with installation.database.read() as connection:
        return crop_sets.one_per_track(connection, receipt.crop_ids)


def _people(
    connection: Connection, crop_ids: Sequence[int], named: Identity | None
) -> list[Person]:
    going = crop_sets.count_by_identity(connection, crop_ids)
    if named:  # The name is erased even if it has no crop left.
        going.setdefault(crop_sets.Named(named.site, named.name, named.id), 0)
    theirs = crop_sets.of_identities(connection, [who.id for who in going])
    kept = crop_sets.count_by_identity(connection, list(theirs.difference(crop_ids)))
    return [
        Person(site=who.site, name=who.name, crops=going[who], kept=kept[who])
        for who in sorted(going)
    ]
