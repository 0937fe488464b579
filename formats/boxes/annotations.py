"""Annotation files, told apart by how they begin."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats import archives
from spred_reid.formats.boxes import cvat, label_studio, mot
from spred_reid.formats.boxes.regions import FORMATS, MAX_BYTES, Annotations
from spred_reid.formats.files import is_clutter, on_disk, suffix
from spred_reid.formats.records import File, Reading, Row
from spred_reid.formats.sheets.sheets import Sheet, decode

# MOT's documentation writes its header as <frame>, <id>, ..., which is no XML.
_OF_TOOLS = re.compile(r"\s*(?:(<)(?!frame>)|\[\s*[{\]])")


def at(path: Path) -> tuple[File, list[File]]:
    """Return an annotation file, and those that describe it in a MOT Challenge folder."""
    if path.is_dir():
        raise InvalidInputError(f"{path} is a folder. Give the boxes in one file. {FORMATS}")
    folder = path.absolute().parent
    beside = [folder / mot.LABELS, folder.parent / mot.SEQINFO] if path.name == "gt.txt" else []
    return on_disk(path), [on_disk(other) for other in beside if other.is_file()]


def read(
    file: File, reading: Reading, beside: Sequence[File] = (), *, naming: bool = False
) -> Annotations:
    """`beside` are the files that came with it."""
    if suffix(file.name) == "zip":
        with ExitStack() as opened:
            members = [f for f in archives.members(file, opened) if not is_clutter(f.name)]
            return read(_among(members, file, naming), reading, [*members, *beside], naming=naming)
    data = file.whole(MAX_BYTES)
    if not (start := _OF_TOOLS.match(decode(data[:1000]))):
        reading.refuse_all_but("MOT boxes", "per_track", "fps", "first_frame", "encoding")
        return mot.read(file.name, data, reading, beside)
    reading.refuse_all_but(
        "an annotation tool's boxes", "per_track", "fps", "identity_field", "encoding"
    )
    reader = cvat.read if start[1] else label_studio.read
    return reader(file.name, data, reading.identity_field, naming=naming)


def label_rows(file: File, reading: Reading) -> Sheet | list[Row]:
    """Rows of file, identity and perhaps batch, from a sheet or from an annotation tool."""
    if suffix(file.name) != "zip" and not _OF_TOOLS.match(decode(file.read(1000))):
        reading.refuse_all_but("a sheet", "encoding")
        return Sheet(file, ["file", "identity"], ["batch", "site"], reading)
    reading.refuse_all_but("an annotation tool's labels", "identity_field")
    regions = read(file, reading, naming=True).regions
    boxes = Counter((region.batch, region.picture) for region in regions if region.box)
    rows = []
    for region in regions:
        fault = region.fault
        if isinstance(region.picture, int) or boxes[region.batch, region.picture] > 1:
            fault = "It is a box in a frame, not a crop. Ingest the frames with these annotations."
        cells = {"file": str(region.picture), "identity": region.identity, "batch": region.batch}
        rows.append(Row(region.row, {name: cell for name, cell in cells.items() if cell}, fault))
    return rows


def _among(members: Sequence[File], archive: File, naming: bool) -> File:
    tracks = [f for f in members if f"/{f.name}".endswith("/gt.txt") and not naming]
    found = tracks or [file for file in members if suffix(file.name) in {"xml", "json"}]
    if len(found) != 1:
        raise InvalidInputError(
            f"{archive.name} holds {len(found)} annotation files that can be read, and not one. "
            f"Give the file itself. {FORMATS}"
        )
    return found[0]
