"""Back an installation up into one tar file, restore it, and migrate it."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, update

from spred_reid.catalog import counters, journal, packs, transfer, updates
from spred_reid.catalog.database import BrokenStoreError
from spred_reid.catalog.stores import read_progress
from spred_reid.catalog.tables import head, metadata
from spred_reid.common.errors import ConflictError, DamagedError
from spred_reid.common.progress import Meter, Report, quiet
from spred_reid.common.times import now
from spred_reid.service.gallery import index_sync
from spred_reid.service.installation import Installation
from spred_reid.service.operations import archive, journal_copies
from spred_reid.service.operations.decisions import Decisions
from spred_reid.service.privacy import ledger, retention
from spred_reid.service.storage import scratch


class Restored(journal_copies.Merged):
    made_at: str
    replaced: Path | None
    """A backup of what was there before, if anything was."""


def backup(
    installation: Installation, file: Path, report: Report = quiet, *, allow_damage: bool = False
) -> int:
    """Write a consistent backup while servers go on. Return how many stored files are not whole."""
    archive.require_new(installation, file)
    installation.record("backed up")
    if installation.database.is_current():
        installation.stores.take_notes()
    return archive.write(installation, file, report, allow_damage=allow_damage)


def restore(
    installation: Installation, file: Path, report: Report = quiet, *, allow_damage: bool = False
) -> Restored:
    """Put a backup, less all that was erased since, in place of what there is, all at once.

    The stores may be in any state. Nothing in them changes until the backup has been checked.
    """
    database, replaced = installation.database, None
    with scratch.for_restoring(installation) as folder, archive.opened(file, folder) as source:
        if (damaged := source.damaged(report)) and not allow_damage:
            raise DamagedError(
                f"{len(damaged)} files in {file}, such as {min(damaged)}, are missing or damaged, "
                "so nothing was changed. Use another backup, or add --allow-damage."
            )
        origin = journal_copies.state_of(source.journal).origin
        owner = installation.stores.admit(source.installation, origin, source.members)
        with suppress(BrokenStoreError):
            if database.is_current():
                with database.read() as connection:
                    _refuse_during_update(connection)
        outcome = journal_copies.merge(installation, source.journal, owner, file)
        if kept := journal_copies.set_aside_if_damaged(database, file):
            outcome.set_aside.append(kept)
        if database.revision() is None:
            database.migrate()
        if _holds_anything(installation):
            replaced = file.with_name(f"replaced-{now():%Y%m%d-%H%M%S-%f}.tar")
            archive.write(installation, replaced, report, allow_damage=True)
        outcome.warnings += _put_in_place(installation, source, owner, report)
    if damaged:
        outcome.warnings.append(_about_damage(len(damaged)))
    _finish(installation, made_at=source.made_at)
    return Restored(made_at=source.made_at, replaced=replaced, **outcome.model_dump())


def accept_losses(installation: Installation, file: Path, report: Report = quiet) -> Restored:
    """Go on with the catalogue in place, after saving all that the stores hold in a new backup."""
    stores = installation.stores
    archive.require_new(installation, file)
    faults, ours = stores.faults(thorough=True), stores.progress()
    for fault in faults:
        if fault.kind == "foreign" or (fault.store == "catalogue" and fault.kind != "stale"):
            raise BrokenStoreError(fault.problem)
    if not faults or not ours:
        raise ConflictError("The stores agree, so there is no loss to accept.")
    with scratch.for_restoring(installation) as folder:
        outcome = journal_copies.merge(installation, None, ours.installation, file)
        if damaged := archive.write(installation, file, report, allow_damage=True):
            outcome.warnings.append(_about_damage(damaged))
        with archive.opened(file, folder) as source:
            outcome.warnings += _put_in_place(installation, source, ours.installation, report)
    _finish(installation, accepted=[f"{fault.kind} {fault.store}" for fault in faults])
    return Restored(made_at=source.made_at, replaced=file, **outcome.model_dump())


def migrate(installation: Installation, file: Path, report: Report = quiet) -> bool:
    """Back up into that file and bring the stores up to date. Return False if they already were."""
    if installation.database.is_current():
        return False
    # Damage cannot be mended before the migration, so it must not stand in its way.
    backup(installation, file, report, allow_damage=True)
    installation.database.migrate()
    installation.stores.open(outdated_too=False)
    # A copy of the catalogue from before the migration must count as stale.
    installation.stores.advance()
    return True


def _holds_anything(installation: Installation) -> bool:
    if not installation.database.is_current() or any(installation.blobs.listing()):
        return True
    with installation.database.read() as connection:
        return not transfer.is_blank(connection)


def _put_in_place(
    installation: Installation, source: archive.Backup, owner: str, report: Report
) -> list[str]:
    """Replace the files and then the catalogue, and return any warnings."""
    database, stores = installation.database, installation.stores
    database.migrate()
    index_sync.drop_shared(installation, keep=())
    with database.lock("erase"), database.lock("sweep"):
        _unpack_files(installation, source, report)
        with source.catalogue.read() as old, database.write() as new:
            _refuse_during_update(new)
            noted, marked = journal_copies.state_of(installation.journal), stores.marker()
            meter = Meter(report, "Restoring", transfer.count_rows(old, metadata.sorted_tables))
            for copied in transfer.replace(
                old, new, max(noted.change, marked.change if marked else 0)
            ):
                meter.advance(copied)
            new.execute(update(head).values(installation=owner))
            counters.advance(new, noted.counters)
            updates.end_all(new)
            with installation.journal.read() as log:
                warnings = _follow_journal(new, log)
            packs.mark_stale(new, set(installation.blobs.listing()) - packs.referenced(new))
            restored = read_progress(new)
        stores.mark_files(restored)
    return warnings


def _unpack_files(installation: Installation, source: archive.Backup, report: Report) -> None:
    """Store each file that the backup's catalogue needs, unless the stored copy is as good."""
    with source.catalogue.read() as connection:
        expected = archive.Checksums(connection)
        meter = Meter(report, "Unpacking", len(expected.needed))
        for key, data in source.read(expected.needed, meter):
            present = installation.blobs.get(key) or b""
            if present != data and expected.failures(key, data) < expected.failures(key, present):
                installation.blobs.put(key, data)


def _follow_journal(catalogue: Connection, log: Connection) -> list[str]:
    """Apply the erasures, revocations and holds that a restored catalogue may be too old for."""
    after = 0
    while entries := journal.erasures_after(log, after, ledger.CHUNK):
        ledger.apply(catalogue, entries)
        after = entries[-1].id
    return Decisions(log).apply(catalogue)


def _finish(installation: Installation, **details: object) -> None:
    installation.record("restored", **details)
    installation.stores.take_notes()
    ledger.replay(installation)
    ledger.purge(installation)
    retention.apply(installation)


def _refuse_during_update(connection: Connection) -> None:
    if updates.is_running(connection):
        raise ConflictError("An update is running. Wait for it, or run `spred-reid cancel`.")


def _about_damage(count: int) -> str:
    return f"{count} files in the backup are missing or damaged. Run `spred-reid doctor`."
