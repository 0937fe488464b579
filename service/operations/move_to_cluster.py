"""Move an embedded installation to the PostgreSQL, S3 store and Milvus that the settings name."""

from itertools import batched

from pydantic import BaseModel

from spred_reid.catalog import journal, transfer, updates
from spred_reid.catalog.tables import metadata
from spred_reid.common.errors import ConflictError, InvalidInputError
from spred_reid.common.progress import Meter, Report, quiet
from spred_reid.service.gallery.live import Gallery
from spred_reid.service.installation import Installation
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
    source, target, moved = Installation(embedded), Installation(settings), Moved()
    with target.database.read() as connection:
        if settings.database_url and not transfer.is_blank(connection):
            raise ConflictError(
                "The PostgreSQL database already holds an installation. If that is this one, the "
                "move is done; otherwise name an empty database in SPRED_DATABASE_URL."
            )
    # Writers are held off throughout, so that rows and files are of one moment.
    with source.database.write() as frozen:
        updates.expire(frozen)
        if running := updates.latest(frozen, state="running"):
            raise ConflictError(f"Update {running.id} is running. Wait for it, or cancel it.")
        if settings.blob_url:
            moved.files = _copy_files(source, target, report)
        if settings.database_url:
            moved.rows = transfer.count_rows(frozen, metadata.sorted_tables)
            meter = Meter(report, "Copying the catalogue", moved.rows)
            with target.database.write() as connection, source.journal.read() as kept:
                journal.absorb(connection, kept)
                for copied in transfer.replace(frozen, connection):
                    meter.advance(copied)
    if settings.milvus_url and (live_id := target.database.head().release_id):
        moved.vectors = len(Gallery(target, live_id).index)
    return moved


def _copy_files(source: Installation, target: Installation, report: Report) -> int:
    def copy(key: str) -> None:
        if (data := source.blobs.get(key)) is not None:
            target.blobs.put(key, data)

    keys, there = set(source.blobs.listing()), set(target.blobs.listing())
    meter = Meter(report, "Copying files", len(keys - there))
    for chunk in batched(keys - there, 500):
        meter.advance(len(target.blobs.each(copy, chunk)))
    return len(keys)
