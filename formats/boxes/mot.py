"""A tracker's boxes: MOT Challenge files, and tables that name their columns."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes import columns as naming
from spred_reid.formats.boxes.columns import Columns
from spred_reid.formats.boxes.regions import FORMATS, Annotations, Box, Region, not_people, number
from spred_reid.formats.boxes.tables import Table
from spred_reid.formats.records import File, Reading
from spred_reid.formats.sheets.cells import unless_placeholder
from spred_reid.formats.sheets.sheets import decode

LABELS, SEQINFO = "labels.txt", "seqinfo.ini"
_COMPANION_BYTES = 2**20


class _Line(NamedTuple):
    row: int
    frame: int
    track: str | None
    box: Box
    score: float
    visibility: float
    kind: str
    """The class's number or name, or nothing."""
    recording: str


def read(name: str, data: bytes, reading: Reading, beside: Sequence[File]) -> Annotations:
    """`beside` may hold the list of its labels, and its sequence's rate and size."""
    table = Table(name, data, reading.encoding)
    columns, lines, regions = naming.find(name, table), list[_Line](), list[Region]()
    for row, cells in table:
        try:
            lines.append(_line(row, cells, table, columns))
        except ValueError as error:
            regions.append(Region(row, 0, fault=f"It cannot be a box, since {error}. Mend it."))
    _refuse_other_tables(name, lines, regions, columns)

    warnings = _doubts(lines, columns)
    first = _first_frame(lines, columns, reading, warnings)
    others = _other_classes({line.kind for line in lines}, _text(LABELS, beside), warnings)
    # A score of 0 is ground truth's flag. Some trackers round every score down to it.
    flags = any(line.score for line in lines) and all(line.kind != "0" for line in lines)
    rate, width, height = (
        _stated(key, _text(SEQINFO, beside)) for key in ("frameRate", "imWidth", "imHeight")
    )
    size = (width, height) if width and height else None
    left_out = +Counter({"lines above the table": len(table.above) - bool(table.headers)})
    for row, frame, track, box, score, visibility, kind, _ in lines:
        if flags and not score:
            left_out["marked to be ignored"] += 1
        elif kind in others:
            left_out["not pedestrians"] += 1
        elif frame < first:
            regions.append(Region(row, 0, fault="It has a frame 0. Leave out --first-frame."))
        else:
            clarity = score if 0 < score < 1 else visibility if 0 <= visibility <= 1 else 1
            regions.append(Region(row, frame + 1 - first, box, track, None, clarity, size=size))
    format = "a table of boxes" if columns.header else "MOT Challenge"
    return Annotations(format, regions, left_out, warnings, fps=rate)


def _line(row: int, values: Sequence[str], table: Table, columns: Columns) -> _Line:
    cells, shape = columns.cells(values), columns.shape
    frame, x, y, across, down = (table.number(cells[name], name) for name in ("frame", *shape))
    track, score, visibility = (
        table.number(cell, name) if (cell := unless_placeholder(cells.get(name))) else -1
        for name in ("id", "score", "visibility")
    )
    if frame < 0 or frame % 1 or track % 1:
        raise ValueError("its frame or its id is not a count")
    if "right" in shape:
        box = Box(x, y, across, down)
    else:  # MOT counts pixels from 1.
        x, y = (x - across / 2, y - down / 2) if "centre_x" in shape else (x - 1, y - 1)
        box = Box(x, y, x + across, y + down)
    kind = unless_placeholder(cells.get("class")) or ""
    with suppress(ValueError):  # It may be a name.
        value = number(kind.replace(",", "."))
        kind = "" if value < 0 or value % 1 else f"{value:.0f}"
    name = f"{track:.0f}" if track >= 0 else None
    return _Line(row, int(frame), name, box, score, visibility, kind, cells.get("recording", ""))


def _refuse_other_tables(
    name: str, lines: Sequence[_Line], faulty: Sequence[Region], columns: Columns
) -> None:
    if not lines:
        first = f" Row {faulty[0].row}: {faulty[0].fault}" if faulty else ""
        raise InvalidInputError(f"{name} has no row that gives a box.{first} {FORMATS}")
    if all(0 < line.box.right - line.box.left < 1 for line in lines):
        raise InvalidInputError(f"{name} gives fractions of the picture. Convert them to pixels.")
    if len(recordings := {line.recording for line in lines}) > 1:
        raise InvalidInputError(
            f"{name} has the boxes of {len(recordings)} recordings or cameras. Give those of one."
        )
    scores = {line.score for line in lines}
    if not columns.header and 0 in scores and max(scores) > 1 and not any(s % 1 for s in scores):
        raise InvalidInputError(
            f"The 7th column of {name} seems to hold classes, where MOT has a score. "
            "Add a header that names the columns, such as frame,id,x,y,w,h,class."
        )


def _doubts(lines: Sequence[_Line], columns: Columns) -> list[str]:
    """Say what looks wrong, where the file alone cannot settle it."""
    doubts, boxes = [], [line.box for line in lines]
    remedy = "If the columns are not MOT's, name them in a header, as in frame,id,x1,y1,x2,y2."
    if "id" not in columns.places:
        doubts.append("No column names the track, so every box is kept. If one does, call it id.")
    if "right" not in columns.shape and all(
        b.right > 2 * b.left + 1 and b.bottom > 2 * b.top + 1 for b in boxes
    ):
        doubts.append(
            "Every width is greater than its left and every height than its top, so they may be "
            f"corners. {remedy}"
        )
    elif 2 * sum(b.right - b.left > b.bottom - b.top for b in boxes) > len(boxes):
        doubts.append(f"Most boxes are wider than they are tall, which people are not. {remedy}")
    tracked = [(line.frame, line.track, line.kind) for line in lines if line.track]
    if len(set(tracked)) < len(tracked):
        doubts.append(
            "A track has two boxes in one frame. If several runs were joined, give each by itself."
        )
    return doubts


def _first_frame(
    lines: Sequence[_Line], columns: Columns, reading: Reading, warnings: list[str]
) -> int:
    if reading.first_frame is not None:
        return reading.first_frame
    if any(line.frame == 0 for line in lines):
        return 0
    if columns.counts_from_zero:
        warnings.append("The frame index was counted from 0. If that is wrong, give --first-frame.")
    return 0 if columns.counts_from_zero else 1


def _other_classes(kinds: set[str], listed: str, warnings: list[str]) -> set[str]:
    """Return the classes that are not people."""
    kinds = kinds - {""}
    if not all(kind.isdigit() for kind in kinds):
        return not_people(kinds, warnings)
    labels = [label for line in listed.splitlines() if (label := line.strip())]
    if labels and kinds and "0" not in kinds:  # MOT numbers the list from 1.
        others = not_people(labels, warnings)
        return kinds - {str(n) for n, label in enumerate(labels, start=1) if label not in others}
    # A person is 0 to detectors that follow COCO. MOT has no class 0, and a pedestrian is 1.
    return kinds - {"0" if "0" in kinds else "1"}


def _text(name: str, beside: Sequence[File]) -> str:
    found = (file for file in beside if file.name.rpartition("/")[2].lower() == name)
    return next((decode(file.read(_COMPANION_BYTES)) for file in found), "")


def _stated(key: str, seqinfo: str) -> float | None:
    found = re.search(rf"(?im)^\s*{key}\s*=\s*(\d{{1,5}}(\.\d+)?)", seqinfo)
    return float(found[1]) or None if found else None
