"""Carry out erasures. Each is written to the ledger first, and replayed until it is done."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import repeat

from sqlalchemy import Connection

from spred_reid.catalog import counters, deletion, journal, packs, releases, updates
from spred_reid.common.errors import ConflictError
from spred_reid.common.times import now
from spred_reid.service.gallery import index_sync
from spred_reid.service.installation import Installation
from spred_reid.service.storage import image_store, scratch

CHUNK = 1000
_PATIENCE = 90.0  # seconds, for a cancelled update to stop and for long reads to end


def commit(installation: Installation, crops: Mapping[int, bytes], names: Sequence[bytes]) -> None:
    """Write crops' fingerprints, by id, and hashes of names into the ledger, and erase them."""
    # Ids tell what came before this erasure from what is sent again later. Clocks can be wrong.
    with installation.database.read() as connection:
        last, at = Counter(counters.read(connection)), now()
    with installation.journal.begin() as connection:
        journal.add_erasures(connection, zip(crops.values(), repeat(at)), through=last["crops"])
        journal.add_erasures(
            connection,
            zip(names, repeat(at)),
            through=last["identities"],
            renames_through=last["renames"],
        )
    replay(installation)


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
            after = entries[-1].id
        _await_update(installation)
        purge(installation)
        with database.write() as connection:
            deletion.mark_erased(connection, through)


def apply(connection: Connection, entries: Sequence[journal.Erasure]) -> None:
    """Delete the rows that some of the ledger's entries stand for."""
    by_hash: dict[bytes, list[journal.Erasure]] = {}
    for entry in entries:
        by_hash.setdefault(entry.hash, []).append(entry)
    crop_ids = deletion.erased_crops(connection, by_hash)
    if deletion.in_scratch(connection, crop_ids):
        updates.invalidate_scratch(connection)
    releases.taint(connection, releases.trained_on(connection, crop_ids))
    deletion.remove(connection, crop_ids)
    if any(hashed.startswith(deletion.OF_A_NAME) for hashed in by_hash):
        deletion.remove_identities(connection, by_hash)
    packs.abandon(connection)  # A killed upload may have left a copy in a pack.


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
    """Wait for an update that is being cancelled, since it removes its copies as it stops."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        with installation.database.read() as connection:
            running = updates.latest(connection, state="running")
        if not running or not running.cancelling or running.abandoned:
            return
        time.sleep(0.2)
