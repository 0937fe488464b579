"""Move an embedded installation to the PostgreSQL, S3 store and Milvus that the settings name."""

from contextlib import closing
from itertools import batched

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import journal, packs, transfer, updates
from spred_reid.catalog.database import BrokenStoreError
from spred_reid.catalog.stores import read_progress
from spred_reid.catalog.tables import metadata
from spred_reid.common.errors import ConflictError, InvalidInputError
from spred_reid.common.progress import Meter, Report, quiet
from spred_reid.service.gallery.live import Gallery
from spred_reid.service.installation import Installation
from spred_reid.service.operations.journal_copies import state_of
from spred_reid.service.settings import Settings


class Moved(BaseModel):
    files: int = 0
    rows: int = 0
    vectors: int = 0


def move(settings: Settings, report: Report = quiet) -> Moved:
    """Copy everything, and leave the home as it is. After an interruption, run it again."""
    embedded = settings.model_copy(update={"database_url": None, "blob_url": None})
    if not settings.database_url and not settings.blob_url:
        raise InvalidInputError(
            "There is nowhere to move to. Set SPRED_DATABASE_URL, SPRED_BLOB_URL or both."
        )
    if not (settings.home / "catalog.db").exists():
        raise InvalidInputError(f"{settings.home} holds no installation. Check SPRED_HOME.")
    with closing(Installation(settings, unchecked=True)) as target:
        if settings.database_url:
            _require_blank(target)
        with closing(Installation(embedded, unchecked=True)) as source:
            _require_sound(source, target)
            moved = _copy(source, target, report)
        target.stores.open(outdated_too=False)
        if settings.milvus_url and (live_id := target.database.head().release_id):
            moved.vectors = len(Gallery(target, live_id).index)
    return moved


def _require_blank(target: Installation) -> None:
    if target.database.revision() is None:
        return
    target.database.require_current()
    with target.database.read() as connection:
        if not transfer.is_blank(connection):
            raise ConflictError(
                "The PostgreSQL database already holds an installation. If that is this one, the "
                "move is done; otherwise name an empty database in SPRED_DATABASE_URL."
            )


def _require_sound(source: Installation, target: Installation) -> None:
    faults, marked = source.stores.faults(), target.stores.marker()
    ours = None if any(fault.store == "catalogue" for fault in faults) else source.stores.progress()
    if ours and marked and marked.installation == ours.installation:
        if marked.change > ours.change:
            raise ConflictError(
                f"The files in {target.blobs.place} are newer than the catalogue in SPRED_HOME, so "
                "this installation has been moved already. Use the database that it was moved to."
            )
        # An earlier move may have taken the files, and their folder may have been deleted since.
        faults = [fault for fault in faults if (fault.store, fault.kind) != ("files", "missing")]
    if faults:
        raise BrokenStoreError(faults[0].problem)
    source.database.require_current()


def _copy(source: Installation, target: Installation, report: Report) -> Moved:
    settings, moved = target.settings, Moved()
    with source.database.read() as connection:
        ours, keys = read_progress(connection), packs.known(connection)
    target.stores.admit(ours.installation, state_of(source.journal).origin, keys)
    # Writers are held off throughout, so that rows and files are of one moment.
    with source.database.write() as frozen:
        updates.expire(frozen)
        if running := updates.latest(frozen, state="running"):
            raise ConflictError(f"Update {running.id} is running. Wait for it, or cancel it.")
        if settings.blob_url:
            target.stores.mark_files(ours)
            moved.files = _copy_files(source, target, packs.referenced(frozen), report)
        if settings.database_url:
            moved.rows = _copy_rows(frozen, source, target, report)
    return moved


def _copy_rows(
    frozen: Connection, source: Installation, target: Installation, report: Report
) -> int:
    count = transfer.count_rows(frozen, metadata.sorted_tables)
    meter = Meter(report, "Copying the catalogue", count)
    target.database.migrate()
    with target.database.write() as connection, source.journal.read() as kept:
        # A server that was started on the empty database has left a journal of its own.
        journal.clear(connection)
        journal.copy(connection, kept)
        for copied in transfer.replace(frozen, connection):
            meter.advance(copied)
    return count


def _copy_files(source: Installation, target: Installation, keys: set[str], report: Report) -> int:
    def copy(key: str) -> None:
        if (data := source.blobs.get(key)) is not None:
            target.blobs.put(key, data)

    wanted = keys.difference(target.blobs.listing())
    meter = Meter(report, "Copying files", len(wanted))
    for chunk in batched(wanted, 500):
        meter.advance(len(target.blobs.each(copy, chunk)))
    return len(keys)
