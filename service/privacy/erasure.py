"""Erase crops for good. The ledger is written first, and then replayed until it is all done."""

import time
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import (
    deletion,
    holds,
    journal,
    packs,
    releases,
    updates,
)
from spred_reid.common.errors import ConflictError
from spred_reid.common.times import now
from spred_reid.service.access import audit
from spred_reid.service.gallery import index_sync
from spred_reid.service.installation import Installation
from spred_reid.service.privacy.targets import Target, resolve
from spred_reid.service.storage import image_store, scratch

CHUNK = 1000
_PATIENCE = 90.0  # seconds, for a cancelled update to stop and for long reads to end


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
            copies=sorted(deletion.copies(connection, crop_ids)),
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
    with installation.journal.begin() as connection:
        journal.add_erasures(connection, ((h, receipt.at) for h in (*found.values(), *hashes)))
    replay(installation)
    return receipt


def replay(installation: Installation, *, wait: bool = True) -> None:
    """Carry out what the ledger holds and the catalogue has not seen, as after a crash."""
    database = installation.database
    if _outstanding(installation) is None:
        return
    with database.lock("erase", wait=wait) as got:
        if not got or (span := _outstanding(installation)) is None:
            return
        after, through = span
        while after < through:
            with installation.journal.read() as connection:
                entries = journal.erasures_after(connection, after, CHUNK)
            with database.write() as connection:
                apply(connection, entries)
            after = entries[-1][0]
        _await_update(installation)
        purge(installation)
        with database.write() as connection:
            deletion.mark_erased(connection, through)


def apply(connection: Connection, entries: Sequence[tuple[int, bytes, datetime]]) -> None:
    """Delete the rows that some of the ledger's entries stand for."""
    times = {hashed: at for _, hashed, at in sorted(entries, key=lambda entry: entry[2])}
    crop_ids = deletion.stored_by(connection, times)
    if deletion.in_scratch(connection, crop_ids):
        updates.invalidate_scratch(connection)
    releases.taint(connection, releases.trained_on(connection, crop_ids))
    deletion.remove(connection, crop_ids)
    if named := {
        hashed: at for hashed, at in times.items() if hashed.startswith(deletion.OF_A_NAME)
    }:
        deletion.remove_identities(connection, named)
    packs.abandon(connection, now())  # a killed upload may have left a copy


def purge(installation: Installation) -> None:
    """Remove the bytes of what has been deleted: from packs, scratch, Milvus and the WAL."""
    with installation.database.write() as connection:
        deletion.remove_leftovers(connection)
    image_store.sweep(installation)
    scratch.tidy(installation)
    index_sync.sync_shared(installation)
    if not installation.database.scrub(_PATIENCE):
        raise ConflictError(
            "The rows are deleted, but a long read keeps their bytes in the catalogue's log. "
            "A server goes on trying; or run `spred-reid doctor`."
        )


def _outstanding(installation: Installation) -> tuple[int, int] | None:
    with installation.database.read() as connection:
        done = deletion.erased_through(connection)
    with installation.journal.read() as connection:
        last = journal.last_erasure(connection)
    return None if done == last else (done if done < last else 0, last)


def _await_update(installation: Installation) -> None:
    """One that is being cancelled removes its copies as it stops."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with installation.database.read() as connection:
            running = updates.latest(connection, state="running")
        if not running or not running.cancelling or running.abandoned:
            return
        time.sleep(0.2)
