"""Annotation files, told apart by how they begin."""

import re
from collections import Counter
from contextlib import ExitStack

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats import archives
from spred_reid.formats.boxes import cvat, label_studio, mot
from spred_reid.formats.boxes.regions import MAX_BYTES, Annotations
from spred_reid.formats.files import is_clutter, suffix
from spred_reid.formats.records import File, Reading, Row
from spred_reid.formats.sheets.sheets import Sheet, decode

_OF_TOOLS = re.compile(r"\s*(?:(<)|\[\s*[{\]])")


def read(file: File, reading: Reading, *, naming: bool = False) -> Annotations:
    if suffix(file.name) == "zip":
        with ExitStack() as opened:
            return read(_inside(file, opened), reading, naming=naming)
    data = file.whole(MAX_BYTES)
    if not (start := _OF_TOOLS.match(decode(data[:1000]))):
        reading.refuse_all_but("MOT boxes", "per_track", "fps", "encoding")
        return mot.read(file.name, data)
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


def _inside(archive: File, opened: ExitStack) -> File:
    members = [file for file in archives.members(archive, opened) if not is_clutter(file.name)]
    found = [file for file in members if suffix(file.name) in {"xml", "json"}]
    if len(found) != 1:
        raise InvalidInputError(
            f"{archive.name} holds {len(found)} XML or JSON files, not one. Give the file itself."
        )
    return found[0]
