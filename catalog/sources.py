"""Folders, manifests and uploads, each read into the same plain entries."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from spred_reid.catalog import names
from spred_reid.catalog.errors import InvalidInputError, NotFoundError
from spred_reid.catalog.sheets import MAX_BYTES, read_sheet

_COLUMNS = ("camera", "captured_at", "track", "identity")
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx"}
_SHEETS = {".csv", ".tsv", ".txt"}

Reader = Callable[[int], bytes]
"""Gives up to that many of a file's first bytes, or raises InvalidInputError."""


@dataclass(frozen=True)
class Entry:
    """One file, and what was said of it. Nothing is checked yet."""

    file: str
    read: Reader
    camera: str | None = None
    captured_at: str | None = None
    track: str | None = None
    identity: str | None = None


def from_path(path: Path, required: Collection[str] = ()) -> list[Entry]:
    """The files in a folder at any depth, those that a manifest lists, or one image."""
    if not path.exists():
        raise NotFoundError(f"{path} does not exist. Give a folder or a CSV manifest.")
    if path.is_dir():
        files = sorted(file.relative_to(path) for file in path.rglob("*") if file.is_file())
        return [
            Entry(file.as_posix(), partial(read_file, path / file))
            for file in files
            if not any(part.startswith(".") or part.lower() in _CLUTTER for part in file.parts)
        ]
    if path.suffix.lower() not in _SHEETS:
        return [Entry(path.name, partial(read_file, path))]
    return from_manifest(path, required)


def from_manifest(path: Path, required: Collection[str]) -> list[Entry]:
    """The files that a manifest lists, relative to it."""

    def read(file: str, limit: int) -> bytes:
        return read_file(path.parent / file.replace("\\", "/"), limit)

    return _listed(read_file(path, MAX_BYTES + 1), path.name, required, read)


def from_uploads(
    uploads: Sequence[tuple[str, BinaryIO]], manifest: bytes | None, required: Collection[str]
) -> list[Entry]:
    """Uploaded files. A manifest describes them, and can never name a file on the server."""
    entries = [Entry(name, partial(_read_upload, stream)) for name, stream in uploads]
    if manifest is None:
        return entries
    by_base = defaultdict(list)
    for entry in entries:
        by_base[names.base(names.spelled(entry.file))].append((names.spelled(entry.file), entry))

    rows = _listed(manifest, "The manifest", required, None)
    files = {row.file: names.spelled(row.file) for row in rows}
    found = {file: names.closest(file, by_base[names.base(file)]) for file in files.values()}
    claims = Counter(upload for uploads in found.values() for upload in uploads)

    def with_upload(row: Entry) -> Entry:
        matches = found[files[row.file]]
        if row.read is not _NOT_UPLOADED or not matches:
            return row
        if sum(claims[upload] for upload in matches) > 1:
            return replace(row, read=_refuse("The name is ambiguous. Upload it with its folders."))
        return replace(row, read=next(iter(matches)).read)

    unlisted = _refuse("The manifest has no row for it. Add one.")
    return [*map(with_upload, rows), *(replace(e, read=unlisted) for e in entries if not claims[e])]


def read_file(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as stream:
            return stream.read(min(limit, path.stat().st_size) or limit)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InvalidInputError(f"Cannot read {path}: {cause}. Check the path.") from error


def _listed(
    manifest: bytes, name: str, required: Collection[str], read: Callable[[str, int], bytes] | None
) -> list[Entry]:
    entries = []
    for number, cells, fault in read_sheet(manifest, name, ["file", *required], _COLUMNS):
        empty = [column for column in ("file", *required) if column not in cells]
        file = cells.pop("file", f"row {number}")
        reader = partial(read, file) if read else _NOT_UPLOADED
        if fault or empty:
            reader = _refuse(f"Row {number}: " + (fault or f"{empty[0]} is empty. Fill it in."))
        entries.append(Entry(file, reader, **cells))
    return entries


def _read_upload(stream: BinaryIO, limit: int) -> bytes:
    stream.seek(0)
    return stream.read(limit)


def _refuse(reason: str) -> Reader:
    def read(_limit: int) -> bytes:
        raise InvalidInputError(reason)

    return read


_NOT_UPLOADED = _refuse("The manifest lists it, but it was not uploaded. Send it too.")
