"""Boxes that a tracker or an annotator drew, and choosing the few of each track worth keeping."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import NamedTuple

from spred_reid.common import names
from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.sheets.cells import column

MAX_BYTES = 64 * 2**20
FORMATS = (
    "These are read: MOT Challenge lines (frame, id, left, top, width, height), a table whose "
    "header names a frame, an id and a box, CVAT's XML or MOT export, and Label Studio's JSON "
    "export of pictures."
)
_PEOPLE = {"person", "persons", "pedestrian", "pedestrians", "people", "human"}
_FARTHEST = 10**7
_CROWD = 300  # boxes in a frame, beyond which their overlaps are not worked out


class Box(NamedTuple):
    """In pixels, from 0 at the picture's upper left corner."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def area(self) -> float:
        return max(self.right - self.left, 0) * max(self.bottom - self.top, 0)

    def __and__(self, other: Box) -> Box:
        return Box(
            *map(max, self[:2], other[:2], strict=True), *map(min, self[2:], other[2:], strict=True)
        )


class Region(NamedTuple):
    row: int
    """Where its file has it: a line, a task or an element, counted from 1."""
    picture: str | int
    """A file's name, or a frame's number, counted from 1."""
    box: Box | None = None
    """None for the whole picture."""
    track: str | None = None
    identity: str | None = None
    clarity: float = 1
    fault: str | None = None
    batch: str | None = None
    size: tuple[float, float] | None = None
    """The width and height of the picture that the box was drawn on, if its file says."""


class Task(NamedTuple):
    """What a CVAT export says of the frames that it numbers."""

    frames: range | None
    """Their numbers, counted from 0."""
    of_pictures: bool
    """Whether the task was made of pictures, and not of a video."""


@dataclass(frozen=True)
class Annotations:
    format: str
    regions: list[Region]
    left_out: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    fps: float | None = None
    task: Task | None = None


def number(text: object) -> float:
    """Raises ValueError unless it is one that could be a coordinate."""
    if not isfinite(value := float(str(text))) or abs(value) > _FARTHEST:
        raise ValueError(f"{text} is out of range")
    return value


def cvat_frame(name: str) -> int | None:
    """Return the number, counted from 1, of the video's frame to which CVAT gives that name."""
    found = re.fullmatch(r"frame_([0-9]{6,18})", name)
    return int(found[1]) + 1 if found else None


def is_person(label: str) -> bool:
    return re.sub(r"\W", "", names.normal(label)).casefold() in _PEOPLE


def not_people(labels: Iterable[str], warnings: list[str]) -> set[str]:
    """Return the labels to leave out. If none is known to mean a person, warn and keep them all."""
    labels = set(labels) - {""}
    others = {label for label in labels if not is_person(label)}
    if labels and others == labels:
        warnings.append(
            f"No label is person or pedestrian, so all were kept: {', '.join(sorted(labels)[:10])}."
            " If some are not people, call those that are person."
        )
        return set()
    return others


def identity_field(fields: Iterable[str], wanted: str | None, *, needed: bool) -> str | None:
    """Which of an annotation tool's fields names the person."""
    fields = sorted(set(fields))
    known = [f for f in fields if column(f) in {"identity", "id", "name"}]
    chosen = [f for f in fields if f == wanted] if wanted else known or (fields if needed else [])
    if len(chosen) == 1:
        return chosen[0]
    if chosen or wanted or needed:
        raise InvalidInputError(
            f"It is not clear which field names the person, among: {', '.join(fields) or 'none'}. "
            "Name one with --identity-field, or `identity_field`."
        )
    return None


def thin(regions: Sequence[Region], per_track: int, frame: Box | None) -> list[Region]:
    """Of each track, the best of each of `per_track` stretches of time. 0 keeps all."""
    kept: list[Region] = []
    tracks: dict[str | None, list[Region]] = defaultdict(list)
    neighbours: dict[str | int, list[Box]] = defaultdict(list)
    for region in regions:
        whole = per_track and region.track and region.box and not region.fault
        (tracks[region.track] if whole else kept).append(region)
        if region.box:
            neighbours[region.picture].append(region.box)
    for track in tracks.values():
        track.sort(key=lambda region: region.picture)
        count = min(per_track, len(track))
        for part in range(count):
            stretch = track[part * len(track) // count : (part + 1) * len(track) // count]
            tried = stretch[:: 1 + len(stretch) // 16]
            kept.append(max(tried, key=lambda region: _quality(region, neighbours, frame)))
    return kept


def _quality(region: Region, neighbours: Mapping[str | int, list[Box]], frame: Box | None) -> float:
    """Large, whole, clear, and with nobody in front: whoever stands lower is nearer."""
    box = region.box
    if not box or not box.area:
        return 0
    nearer = (other for other in neighbours[region.picture][:_CROWD] if other.bottom > box.bottom)
    hidden = max(((box & other).area for other in nearer), default=0)
    inside = (box & frame).area if frame else box.area
    return float(region.clarity * (inside / box.area) ** 2 * (1 - hidden / box.area) * inside**0.25)
