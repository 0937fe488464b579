"""Manifests: sheets that list crops, with their cameras and what else is known."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from spred_reid.formats.files import Finder, on_disk, read_file
from spred_reid.formats.records import Entry, File, Reader, Reading, Source, refusal
from spred_reid.formats.sheets.sheets import Sheet

_COLUMNS = ("camera", "captured_at", "track", "identity")
_ABSENT = refusal("The manifest lists it, but it was not sent. Send it too.")
_AMBIGUOUS = refusal("The name is ambiguous. Send it with its folders.")
_UNLISTED = refusal("The manifest has no row for it. Add one.")


def on_this_machine(
    path: Path, required: Collection[str], reading: Reading | None = None
) -> Source:
    """Its paths are relative to it."""

    def reader(name: str) -> Reader:
        name = name.replace("\\", "/")
        return partial(read_file, name if name.startswith("/") else f"{folder}/{name}")

    folder, sheet = str(path.parent), Sheet(on_disk(path), ["file", *required], _COLUMNS, reading)
    return Source("manifest", _entries(sheet, required, reader), len(sheet))


def describing(
    files: Sequence[File], manifest: File, required: Collection[str], reading: Reading
) -> Source:
    """It can name those files, and nothing else."""
    sheet, finder = Sheet(manifest, ["file", *required], _COLUMNS, reading), Finder(files)
    rows = list(_entries(sheet, required, lambda _: _ABSENT))
    found = {row.file: finder.find(row.file) for row in rows}
    claims = Counter(file for matches in found.values() for file in matches)

    def with_file(row: Entry) -> Entry:
        if row.read is not _ABSENT or not (matches := found[row.file]):
            return row
        contested = sum(claims[file] for file in matches) > 1
        return replace(row, read=_AMBIGUOUS if contested else next(iter(matches)).read)

    unlisted = (Entry(file.name, _UNLISTED) for file in files if not claims[file])
    return Source.of([*map(with_file, rows), *unlisted], "manifest")


def _entries(
    sheet: Sheet, required: Collection[str], reader: Callable[[str], Reader]
) -> Iterator[Entry]:
    for number, cells, fault in sheet:
        if empty := [column for column in ("file", *required) if column not in cells]:
            fault = fault or f"{empty[0]} is empty. Fill it in."
        file = cells.get("file", f"row {number}")
        read = refusal(f"Row {number}: {fault}") if fault else reader(file)
        said = cells.get
        yield Entry(
            file, read, said("camera"), said("captured_at"), said("track"), said("identity")
        )
