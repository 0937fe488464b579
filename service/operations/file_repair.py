"""Put missing or damaged images and release files back from a backup. The catalogue stays."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel

from spred_reid.catalog import packs
from spred_reid.catalog.database import BrokenStoreError
from spred_reid.catalog.stores import read_progress
from spred_reid.common.errors import ConflictError
from spred_reid.common.progress import Meter, Report, quiet
from spred_reid.service.installation import Installation
from spred_reid.service.operations import archive, journal_copies
from spred_reid.service.storage import image_store, scratch


class Repaired(BaseModel):
    images: int
    release_files: int
    still_damaged: int
    """How many images and release files the backup had no whole copy of."""


def restore_files(installation: Installation, file: Path, report: Report = quiet) -> Repaired:
    """Only bytes that the catalogue has a checksum for are taken, so nothing erased comes back."""
    stores, database = installation.stores, installation.database
    for fault in stores.faults(thorough=True):
        if (fault.store, fault.kind) != ("files", "missing"):
            raise BrokenStoreError(fault.problem)
        if not database.is_current():
            raise ConflictError(
                "The catalogue is from an older spred-reid, and cannot be migrated without its "
                "files. Restore the whole backup, without --files-only."
            )
    database.require_current()
    with scratch.for_restoring(installation) as folder, archive.opened(file, folder) as backup:
        stores.admit(backup.installation, journal_copies.state_of(backup.journal).origin, None)
        with database.read() as connection:
            stores.mark_files(read_progress(connection))
        # An erasure would otherwise not reach a copy that is being put back.
        with database.lock("erase"), database.lock("sweep"):
            release_files, unmended = _restore_releases(installation, backup, report)
            damaged = image_store.find_damaged(installation, report)
            images = _restore_images(installation, backup, damaged, report)
    installation.record("restored", what="files", made_at=backup.made_at)
    image_store.sweep(installation)
    still_damaged = unmended + len(damaged) - images
    return Repaired(images=images, release_files=release_files, still_damaged=still_damaged)


def _restore_releases(
    installation: Installation, backup: archive.Backup, report: Report
) -> tuple[int, int]:
    """Return how many release files were put back, and how many could not be."""
    blobs, mended = installation.blobs, 0
    with installation.database.read() as connection:
        expected, keys = archive.Checksums(connection), packs.release_checksums(connection)
        damaged = {key for key in keys if expected.failures(key, blobs.get(key) or b"")}
        for key, data in backup.read(damaged, Meter(report, "Mending releases", len(damaged))):
            if not expected.failures(key, data):
                blobs.put(key, data)
                mended += 1
    return mended, len(damaged) - mended


def _restore_images(
    installation: Installation, backup: archive.Backup, crop_ids: Sequence[int], report: Report
) -> int:
    """Look images up by checksum, since their packs may have been written anew since the backup."""
    wanted: dict[bytes, list[int]] = {}
    with installation.database.read() as connection:
        for crop_id, at in packs.locate(connection, crop_ids).items():
            wanted.setdefault(at.digest, []).append(crop_id)
    with backup.catalogue.read() as connection:
        keys = {at.blob for at in packs.locate_by_digest(connection, wanted)}
        mended = 0
        for key, pack in backup.read(keys, Meter(report, "Mending images", len(keys))):
            found: dict[int, bytes] = {}
            for at in packs.contents(connection, key).values():
                if at.digest in wanted and (image := packs.whole_in(pack, at)):
                    found |= dict.fromkeys(wanted.pop(at.digest), image)
            mended += _put_back(installation, found)
    return mended


def _put_back(installation: Installation, images: Mapping[int, bytes]) -> int:
    places = image_store.write_pack(installation, list(images.values()))
    with installation.database.write() as connection:
        old = packs.locate(connection, list(images))
        if not packs.claim(connection, places, whole=len(old) == len(images)):
            return 0
        packs.mark_stale(connection, {at.blob for at in old.values()})
        packs.relocate(connection, dict(zip(images, places, strict=True)))
        packs.mark_damaged(connection, list(old), damaged=False)
    return len(old)
