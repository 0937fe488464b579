"""Copy the journal, and bring a copy back without losing what the journal in place still holds."""

import json
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import update

from spred_reid.catalog import journal, transfer
from spred_reid.catalog.blobs import sync
from spred_reid.catalog.database import BrokenStoreError, Database
from spred_reid.catalog.stores import Progress
from spred_reid.catalog.tables import head
from spred_reid.common.errors import InvalidInputError, ReidError
from spred_reid.common.times import now
from spred_reid.service.installation import Installation
from spred_reid.service.operations import archive
from spred_reid.service.operations.decisions import Decisions
from spred_reid.service.privacy import ledger
from spred_reid.service.storage import scratch


class Merged(BaseModel):
    set_aside: list[Path] = []
    """Copies of the databases that could not be used, as they were found."""
    warnings: list[str] = []


def back_up(installation: Installation, file: Path) -> None:
    """Write the journal to an SQLite file, which may replace an earlier copy but nothing else."""
    stores = installation.stores
    if not _is_earlier_copy(installation, file):
        archive.require_new(installation, file)
    installation.journal.check()
    stores.take_notes()
    with stores.catalogue.lock("journal"), archive.drafting(installation, file, "journal") as draft:
        transfer.snapshot_journal(installation.journal, draft)


def restore(installation: Installation, file: Path) -> Merged:
    """Merge a copy of the journal, or a backup's, into the journal. The catalogue stays."""
    with scratch.for_restoring(installation) as folder, _opened(file, folder) as (copy, stated):
        theirs = state_of(copy)
        owner = installation.stores.admit(stated or theirs.installation, theirs.origin, None)
        merged = merge(installation, copy, owner, file)
    installation.record("restored", what="journal")
    # On a new machine there is no catalogue yet, and restoring one carries the erasures out.
    if not installation.stores.faults() and installation.database.is_current():
        installation.stores.take_notes()
        ledger.replay(installation)
    return merged


def merge(installation: Installation, source: Database | None, owner: str, beside: Path) -> Merged:
    """Leave a sound journal of `owner`, with all that the source and the stores still hold."""
    target, merged = installation.journal, Merged()
    damaged = set_aside_if_damaged(target, beside)
    ours, belongs = (
        installation.stores.journal_state(),
        installation.stores.journal_owner() == owner,
    )
    target.create()
    if ours and source and not belongs and ours.origin != state_of(source).origin:
        # Its installation never held a crop, or else `admit` would have refused.
        if ours.length:
            transfer.snapshot_journal(target, kept := _name_beside(beside, target))
            merged.set_aside.append(kept)
        with target.begin() as connection:
            journal.clear(connection)
        ours = None
    with target.begin() as connection:
        journal.prepare(connection, owner)
        if source:
            with source.read() as theirs:
                journal.absorb(connection, theirs)
    if damaged:
        merged.set_aside.append(damaged)
        _salvage(target, damaged)
    with suppress(BrokenStoreError):
        if (catalogue := installation.stores.progress()) and catalogue.installation == owner:
            merged.warnings = _reconcile(installation, catalogue)
            return merged
    if not ours:
        merged.warnings.append(
            "Erasures, revoked keys and holds are known only as far as this file has them. If "
            "there is a newer copy of the journal, give it to `spred-reid journal restore`, and "
            "restore the backup after that."
        )
    return merged


def set_aside_if_damaged(database: Database, beside: Path) -> Path | None:
    """Empty a damaged SQLite database, and return where its bytes have been kept."""
    with suppress(BrokenStoreError):
        if database.files():
            database.check()
        return None
    kept = _name_beside(beside, database)
    try:
        for path in _copy_files(database, kept):
            sync(path)
        sync(kept.parent)
    except OSError as error:
        raise ReidError(f"Cannot write in {kept.parent}: {error.strerror}. Check it.") from error
    database.wipe()
    return kept


def state_of(database: Database) -> journal.State:
    with database.read() as connection:
        if found := journal.state(connection):
            return found
    raise BrokenStoreError(f"{database.place} holds no journal.")


def _salvage(target: Database, damaged: Path) -> None:
    """Take in each part of a damaged journal that can still be read to its end."""
    with closing(transfer.embedded(damaged, "journal")) as source:
        for part in journal.PARTS:
            with suppress(BrokenStoreError), source.read() as theirs, target.begin() as ours:
                part(ours, theirs)


def _reconcile(installation: Installation, ours: Progress) -> list[str]:
    """Add to the journal what the catalogue knows, and record and return what is lost."""
    stores, noted, warnings = installation.stores, state_of(installation.journal), []
    with stores.catalogue.read() as catalogue, stores.journal.read() as log:
        drafts = Decisions(log).unrecorded(catalogue, installation.actor)
    if (lost := ours.audited_through - noted.length) > 0:
        details = json.dumps({"what": "journal", "lost_records": lost})
        drafts.insert(0, (now().isoformat(), installation.actor, "restored", details))
        warnings.append(f"At least {lost} records of the audit log are lost. The log says so.")
    if (forgotten := ours.erased_through - noted.last_erasure) > 0:
        warnings.append(
            f"The ledger has lost {forgotten} erasures. Restoring a backup that is older than they "
            "are brings their crops back, so erase those again afterwards."
        )
    if drafts:
        with stores.journal.begin() as connection:
            journal.append(connection, drafts)
    # Merging can renumber the ledger's entries, so all of them are carried out again.
    with stores.catalogue.begin() as connection:
        connection.execute(update(head).values(erased_through=0))
        if lost > 0:
            connection.execute(update(head).values(audited_through=noted.length))
    return warnings


@contextmanager
def _opened(file: Path, folder: Path) -> Iterator[tuple[Database, str | None]]:
    """Give a private copy of the journal in a file, and a backup's installation."""
    if file.is_file() and not _is_sqlite(file):
        with archive.opened(file, folder) as backup:
            yield backup.journal, backup.installation
        return
    with closing(transfer.embedded(folder / "journal.db", "journal")) as copy:
        try:
            _copy_files(transfer.embedded(file, "journal"), Path(copy.place))
            copy.check()
            state_of(copy)
        except (OSError, BrokenStoreError) as error:
            raise InvalidInputError(
                f"{file} is not a whole journal. Give one that `spred-reid journal backup` wrote."
            ) from error
        yield copy, None


def _copy_files(database: Database, path: Path) -> list[Path]:
    """Copy an SQLite database byte for byte, with its write-ahead log."""
    suffixes = {file: str(file).removeprefix(database.place) for file in database.files()}
    return [Path(shutil.copy(file, f"{path}{suffix}")) for file, suffix in suffixes.items()]


def _is_sqlite(file: Path) -> bool:
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(16) == b"SQLite format 3\0"
    return False


def _is_earlier_copy(installation: Installation, file: Path) -> bool:
    if installation.settings.home in file.resolve().parents:
        return False
    ours = state_of(installation.journal)
    with suppress(BrokenStoreError), closing(transfer.embedded(file, "journal")) as copy:
        theirs = state_of(copy)
        return theirs.installation == ours.installation and theirs.length <= ours.length
    return False


def _name_beside(file: Path, database: Database) -> Path:
    return file.with_name(f"replaced-{now():%Y%m%d-%H%M%S-%f}-{database.role}.db")
