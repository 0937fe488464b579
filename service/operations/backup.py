"""Back an installation up into one tar file, restore it, and migrate it."""

import io
import json
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import journal, keys, packs, tables, transfer, updates
from spred_reid.catalog.blobs import KEY
from spred_reid.catalog.database import Database
from spred_reid.common.errors import ConflictError, InvalidInputError, ReidError
from spred_reid.common.progress import Meter, Report, quiet
from spred_reid.common.times import now
from spred_reid.service.gallery import index_sync
from spred_reid.service.installation import Installation
from spred_reid.service.privacy import retention
from spred_reid.service.privacy.ledger import CHUNK, apply, purge, replay
from spred_reid.service.storage import scratch

FORMAT = 1
_FIRST, _LAST = "backup.json", "complete"
_DATABASES = ("catalog.db", "journal.db")


class Restored(BaseModel):
    made_at: str
    replaced: Path | None
    """A backup of what was there before, if anything was."""


def backup(installation: Installation, file: Path, report: Report = quiet) -> None:
    """Consistent, while servers go on. The file appears whole or not at all."""
    if file.exists() or installation.settings.home in file.resolve().parents:
        raise InvalidInputError(f"{file} exists, or is in SPRED_HOME. Name a new file elsewhere.")
    installation.record("backed up")
    # No blob is deleted while this lock is held, so each that the snapshot names is still there.
    with installation.database.lock("sweep"), _beside(installation, file) as folder:
        transfer.snapshot(installation.database, folder / "catalog.db")
        with closing(transfer.embedded(folder / "journal.db")) as copy, copy.begin() as target:
            journal.prepare(target)
            with installation.journal.read() as source:
                journal.absorb(target, source)
        blob_keys, draft = list(installation.blobs.listing()), folder / "draft"
        meter = Meter(report, "Backing up", len(blob_keys))
        draft.touch(mode=0o600)
        with draft.open("wb") as stream:
            with tarfile.open(fileobj=stream, mode="w") as archive:
                _add(
                    archive,
                    _FIRST,
                    json.dumps({"format": FORMAT, "made_at": now().isoformat()}).encode(),
                )
                for name in _DATABASES:
                    archive.add(folder / name, name)
                for key in blob_keys:
                    _add(archive, key, installation.blobs.get(key) or b"")
                    meter.advance(1)
                _add(archive, _LAST, b"")
            stream.flush()
            os.fsync(stream.fileno())
        draft.rename(file)


def restore(installation: Installation, file: Path, report: Report = quiet) -> Restored:
    """Put a backup, less all that was erased since, in place of what there is, all at once."""
    database, replaced = installation.database, None
    with _opened(file) as archive, scratch.for_restoring(installation) as folder:
        made_at = _unpack_databases(archive, folder)
        with closing(transfer.embedded(folder / "catalog.db")) as old:
            old.migrate()
            with database.read() as connection:
                _refuse_during_update(connection)
                blank = transfer.is_blank(connection)
            if not blank:
                replaced = file.with_name(f"replaced-{now():%Y%m%d-%H%M%S-%f}.tar")
                backup(installation, replaced, report)
            with (
                closing(transfer.embedded(folder / "journal.db")) as theirs,
                theirs.begin() as source,
            ):
                journal.prepare(source)
                with installation.journal.begin() as target:
                    journal.absorb(target, source)
            index_sync.drop_shared(installation, keep=())
            with database.lock("erase"), database.lock("sweep"):
                _unpack_blobs(installation, archive, report)
                _replace(installation, old, report)
    installation.record("restored", made_at=made_at)
    replay(installation)
    purge(installation)
    retention.apply(installation)
    return Restored(made_at=made_at, replaced=replaced)


def migrate(installation: Installation, file: Path, report: Report = quiet) -> bool:
    """Back up into that file, then bring the catalogue up to date. False if it already was."""
    if installation.database.revision() == tables.REVISION:
        return False
    backup(installation, file, report)
    installation.database.migrate()
    return True


def _replace(installation: Installation, old: Database, report: Report) -> None:
    with old.read() as source, installation.database.write() as target:
        _refuse_during_update(target)
        revoked = keys.revoked(target)
        meter = Meter(
            report, "Restoring", transfer.count_rows(source, tables.metadata.sorted_tables)
        )
        for copied in transfer.replace(source, target):
            meter.advance(copied)
        keys.revoke_again(target, revoked)
        updates.end_all(target)
        after = 0
        with installation.journal.read() as ledger:
            while entries := journal.erasures_after(ledger, after, CHUNK):
                apply(target, entries)
                after = entries[-1][0]
        packs.mark_stale(target, set(installation.blobs.listing()) - packs.referenced(target))


def _refuse_during_update(connection: Connection) -> None:
    if updates.is_running(connection):
        raise ConflictError("An update is running. Wait for it, or run `spred-reid cancel`.")


def _unpack_databases(archive: tarfile.TarFile, folder: Path) -> str:
    archive.getmember(_LAST)
    about = json.load(archive.extractfile(_FIRST) or io.BytesIO())
    if about["format"] > FORMAT:
        raise ReidError("The backup was written by a newer spred-reid. Upgrade this one.")
    for name in _DATABASES:
        with (folder / name).open("wb") as stream:
            shutil.copyfileobj(archive.extractfile(name) or io.BytesIO(), stream)
    return str(about["made_at"])


def _unpack_blobs(installation: Installation, archive: tarfile.TarFile, report: Report) -> None:
    members = [member for member in archive if member.isreg() and KEY.fullmatch(member.name)]
    meter = Meter(report, "Unpacking", len(members))
    for member in members:
        data = (archive.extractfile(member) or io.BytesIO()).read()
        if installation.blobs.get(member.name) != data:
            installation.blobs.put(member.name, data)
        meter.advance(1)


@contextmanager
def _opened(file: Path) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(file) as archive:
            yield archive
    except (
        tarfile.TarError,
        KeyError,
        EOFError,
        ValueError,
        FileNotFoundError,
        IsADirectoryError,
    ) as error:
        raise InvalidInputError(
            f"{file} is not a whole backup ({error}). Give a file that `spred-reid backup` wrote."
        ) from error


@contextmanager
def _beside(installation: Installation, file: Path) -> Iterator[Path]:
    """A private folder on the same disk, in place of any that a killed backup left there."""
    prefix = f".spred-backup-{installation.database.head().name}-"
    try:
        for left in file.parent.glob(f"{prefix}*"):
            shutil.rmtree(left)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=file.parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise ReidError(f"Cannot write in {file.parent}: {error.strerror}. Check it.") from error


def _add(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode = len(data), 0o600
    archive.addfile(member, io.BytesIO(data))
