"""The backup file: a tar of both databases and the stored files, checked in both directions."""

import hashlib
import io
import json
import lzma
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import Path

from sqlalchemy import Connection

from spred_reid.catalog import packs, transfer
from spred_reid.catalog.blobs import KEY, Blobs, sync
from spred_reid.catalog.database import BrokenStoreError, Database, Role
from spred_reid.catalog.stores import read_progress
from spred_reid.common.errors import DamagedError, InvalidInputError, ReidError
from spred_reid.common.progress import Meter, Report
from spred_reid.common.times import now
from spred_reid.service.installation import Installation

FORMAT = 1
_FIRST, _LAST = "backup.json", "complete"
_CATALOGUE, _JOURNAL = "catalog.db", "journal.db"
_UNREADABLE = (
    *(tarfile.TarError, lzma.LZMAError, zlib.error, BadGzipFile, EOFError, KeyError, ValueError),
    *(FileNotFoundError, IsADirectoryError, PermissionError, BrokenStoreError),
)


class Checksums:
    """What a catalogue expects each stored file to hold."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._of_releases = connection, packs.release_checksums(connection)
        self.needed = packs.referenced(connection)

    def failures(self, key: str, data: bytes) -> int:
        """Return how many checksums the bytes fail: one for each image, or for a release's file."""
        if key in self._of_releases:
            return int(hashlib.sha256(data).hexdigest() != self._of_releases[key])
        images = packs.contents(self._connection, key).values()
        return sum(packs.whole_in(data, at) is None for at in images)


@dataclass
class Backup:
    """An open backup, whose databases have been checked and whose catalogue is up to date."""

    file: Path
    made_at: str
    catalogue: Database
    journal: Database
    _tar: tarfile.TarFile

    def __post_init__(self) -> None:
        self.members = {m.name: m for m in self._tar if m.isreg() and KEY.fullmatch(m.name)}
        with self.catalogue.read() as connection:
            self.installation = read_progress(connection).installation

    def read(self, keys: Collection[str], meter: Meter) -> Iterator[tuple[str, bytes]]:
        """Yield those of the files that it holds, in its own order, since it may be compressed."""
        for key, member in self.members.items():
            if key in keys:
                with _refusing(self.file):
                    data = (self._tar.extractfile(member) or io.BytesIO()).read()
                yield key, data
                meter.advance(1)

    def damaged(self, report: Report) -> set[str]:
        """Return the files that its catalogue needs, and that are missing or fail a checksum."""
        with self.catalogue.read() as connection:
            expected = Checksums(connection)
            meter = Meter(report, "Checking the backup", len(expected.needed))
            found = self.read(expected.needed, meter)
            return expected.needed - {k for k, data in found if not expected.failures(k, data)}


def write(installation: Installation, file: Path, report: Report, *, allow_damage: bool) -> int:
    """Write a backup, whole or not at all, and return how many stored files are not whole."""
    require_new(installation, file)
    blobs = installation.blobs
    # No blob is deleted while this lock is held, so each that the snapshot names is still there.
    with installation.database.lock("sweep"), drafting(installation, file, "backup") as draft:
        databases = [draft.with_name(name) for name in (_CATALOGUE, _JOURNAL)]
        transfer.snapshot(installation.database, databases[0])
        transfer.snapshot_journal(installation.journal, databases[1])
        checksums = {path.name: _checksum(path) for path in databases}
        about = {"format": FORMAT, "made_at": now().isoformat(), "sha256": checksums}
        with tarfile.open(draft, "w") as tar:
            _add(tar, _FIRST, json.dumps(about).encode())
            for path in databases:
                tar.add(path, path.name)
            # Opening the snapshot changes its header, so that must follow its checksum and copy.
            with (
                closing(transfer.embedded(databases[0], "catalogue")) as snapshot,
                snapshot.read() as connection,
            ):
                damaged = _add_files(tar, blobs, Checksums(connection), report)
            _add(tar, _LAST, b"")
        if damaged and not allow_damage:
            raise DamagedError(
                f"{len(damaged)} stored files, such as {blobs.place}/{min(damaged)}, are missing "
                "or damaged, so no backup was written. Keep your earlier backups, and run "
                "`spred-reid doctor`. To back up what is left, add --allow-damage."
            )
    return len(damaged)


@contextmanager
def opened(file: Path, folder: Path) -> Iterator[Backup]:
    """Open a backup, unpacking its databases into a folder."""
    with ExitStack() as stack:
        with _refusing(file):
            tar = stack.enter_context(tarfile.open(file))
            tar.getmember(_LAST)
            about = json.load(tar.extractfile(_FIRST) or io.BytesIO())
            if about["format"] > FORMAT:
                raise ReidError("The backup was written by a newer spred-reid. Upgrade this one.")
            for name in (_CATALOGUE, _JOURNAL):
                with (folder / name).open("wb") as stream:
                    shutil.copyfileobj(tar.extractfile(name) or io.BytesIO(), stream)
                # The earliest backups carry no checksums of their databases.
                if "sha256" in about and about["sha256"][name] != _checksum(folder / name):
                    raise ValueError(f"its {name} is damaged")
            catalogue = stack.enter_context(_checked(folder / _CATALOGUE, "catalogue"))
            kept = stack.enter_context(_checked(folder / _JOURNAL, "journal"))
            made_at = str(about["made_at"])
        catalogue.migrate()
        yield Backup(file, made_at, catalogue, kept, tar)


def require_new(installation: Installation, file: Path) -> None:
    if file.exists() or installation.settings.home in file.resolve().parents:
        raise InvalidInputError(f"{file} exists, or is in SPRED_HOME. Name a new file elsewhere.")


@contextmanager
def drafting(installation: Installation, file: Path, kind: str) -> Iterator[Path]:
    """Give a private draft, in a folder of its own, that becomes the file if all goes well.

    It removes the drafts of this kind that a killed process left, so hold a lock for the kind.
    """
    prefix = f".spred-{kind}-{installation.database.head().name}-"
    try:
        for left in file.parent.glob(f"{prefix}*"):
            shutil.rmtree(left)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=file.parent) as folder:
            (draft := Path(folder, "draft")).touch(mode=0o600)
            yield draft
            sync(draft)
            draft.replace(file)
            sync(file.parent)
    except OSError as error:
        raise ReidError(f"Cannot write in {file.parent}: {error.strerror}. Check it.") from error


@contextmanager
def _checked(path: Path, role: Role) -> Iterator[Database]:
    with closing(transfer.embedded(path, role)) as database:
        database.check()
        yield database


@contextmanager
def _refusing(file: Path) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        cause = "a database in it is damaged" if isinstance(error, BrokenStoreError) else error
        raise InvalidInputError(
            f"{file} is not a whole backup ({cause}). Give a file that `spred-reid backup` wrote."
        ) from error


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _add_files(tar: tarfile.TarFile, blobs: Blobs, expected: Checksums, report: Report) -> set[str]:
    """Add every stored file, and return those that are needed but missing or damaged."""
    keys = list(blobs.listing())
    damaged, meter = expected.needed.difference(keys), Meter(report, "Backing up", len(keys))
    for key in keys:
        _add(tar, key, data := blobs.get(key) or b"")
        if expected.failures(key, data):
            damaged.add(key)
        meter.advance(1)
    return damaged


def _add(tar: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode = len(data), 0o600
    tar.addfile(member, io.BytesIO(data))
