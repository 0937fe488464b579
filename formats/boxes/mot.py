"""MOT Challenge files: frame, id, left, top, width, height, and more, with no header."""

import re
from collections import Counter

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes.regions import Annotations, Box, Region, number
from spred_reid.formats.records import File
from spred_reid.formats.sheets.sheets import decode

_GROUND_TRUTH_COLUMNS = 9  # of MOT16 and later. MOT15's 8th to 10th may be world coordinates.
_PEDESTRIAN = 1


def read(name: str, data: bytes) -> Annotations:
    regions, left_out = list[Region](), Counter[str]()
    for row, line in enumerate(decode(data).splitlines(), start=1):
        # Between semicolons or tabs, a comma is a decimal point.
        cells = re.split(r"[;\s]+" if re.search(r"[;\t]", line) else r"[,\s]+", line.strip(" \t,;"))
        if cells == [""] or (not regions and cells[0].lower().lstrip("#").startswith("frame")):
            continue
        try:
            values = [number(cell.replace(",", ".")) for cell in cells]
            frame, track, left, top, width, height, *rest = values
            if frame < 0 or frame % 1 or track % 1:
                raise ValueError
        except ValueError:
            fault = "It is not frame, id, left, top, width, height. Mend it."
            regions.append(Region(row, 0, fault=fault))
            continue
        score = rest[0] if rest else 1
        classed = len(values) == _GROUND_TRUTH_COLUMNS and rest[1] > 0
        if score == 0:
            left_out["marked to be ignored"] += 1
        elif classed and rest[1] != _PEDESTRIAN:
            left_out["not pedestrians"] += 1
        else:
            box = Box(left - 1, top - 1, left - 1 + width, top - 1 + height)
            clarity = rest[2] if classed else score if 0 < score < 1 else 1
            regions.append(
                Region(row, int(frame), box, f"{track:.0f}" if track >= 0 else None, None, clarity)
            )
    if not any(region.box for region in regions) and not left_out:
        raise InvalidInputError(
            f"{name} has no line of frame, id, left, top, width, height. "
            "Give a MOT Challenge file, a CVAT XML file or a Label Studio JSON export."
        )
    if any(region.box and region.picture == 0 for region in regions):  # its tracker counts from 0
        regions = [region._replace(picture=int(region.picture) + 1) for region in regions]
    return Annotations("MOT Challenge", regions, left_out)


def frame_rate(seqinfo: File) -> float | None:
    found = re.search(r"(?im)^\s*frameRate\s*=\s*(\d{1,4}(\.\d+)?)", decode(seqinfo.read(2**16)))
    return float(found[1]) or None if found else None
