"""CVAT XML 1.1, for images and for video. Of its <meta>, only what describes the frames is read."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes.regions import (
    Annotations,
    Box,
    Region,
    Task,
    cvat_frame,
    identity_field,
    is_person,
    not_people,
    number,
)
from spred_reid.formats.sheets.cells import unless_placeholder

_UNSET = {"", "__undefined__"}
_LABEL = "label"


def read(name: str, data: bytes, wanted: str | None, *, naming: bool) -> Annotations:
    """`naming` says that it is read for its identities, and so must have some."""
    try:
        root = fromstring(data, forbid_dtd=True)
    except (ParseError, ValueError, LookupError) as error:
        raise InvalidInputError(f"{name} is not plain XML ({error}). Export it again.") from error
    if root.tag != "annotations":
        raise InvalidInputError(f"{name} has no <annotations>. Export as CVAT for images or video.")
    shapes = list(_shapes(root))
    fields = {found.get("name", "") for _, shape in shapes for found in shape.iter("attribute")}
    if wanted == _LABEL or (naming and not fields):
        fields.add(_LABEL)
    field = identity_field(fields, wanted, needed=naming)
    labels = {shape.get(_LABEL, owner.get(_LABEL, "")) for owner, shape in shapes}
    classes = len(labels) < 2 or any(map(is_person, labels))
    if field == _LABEL and not wanted and classes:
        raise InvalidInputError(
            f"{name} has classes but no identities. Add an `identity` attribute."
        )

    regions, left_out, warnings = [], Counter[str](), list[str]()
    others = set() if field == _LABEL else not_people(labels, warnings)
    video_size = _size(root.findtext("meta//original_size/" + s) for s in ("width", "height"))
    for row, (owner, shape) in enumerate(shapes, start=1):
        label = shape.get(_LABEL, owner.get(_LABEL, ""))
        said = {_LABEL: label} | {a.get("name", ""): a.text or "" for a in shape.iter("attribute")}
        who = said.get(field, "").strip() if field else ""
        identity = None if who in _UNSET else unless_placeholder(who)
        if shape.get("outside") == "1":
            left_out["marked outside"] += 1
        elif shape.tag not in {"box", "tag"} or (shape.tag == "tag" and not identity):
            left_out["not boxes"] += 1
        elif shape.tag == "box" and label in others:
            left_out["not people"] += 1
        else:
            size = _size(map(owner.get, ("width", "height"))) or video_size
            regions.append(_region(row, owner, shape, identity)._replace(size=size))
    tasks = len(root.findall("meta/project/tasks/task"))
    tasks = max(tasks, len({owner.get("task_id") for owner, _ in shapes}))
    if tasks > 1 and not naming and any(isinstance(region.picture, int) for region in regions):
        raise InvalidInputError(
            f"{name} is of a project with {tasks} tasks, each with its own frames. Export one task."
        )
    return Annotations("CVAT", regions, left_out, warnings, task=_task(root))


def _task(root: Element) -> Task:
    def stated(tag: str, before: str = "") -> int | None:
        texts = (root.findtext(f"meta/{of}/{tag}") for of in ("job", "task", "project/tasks/task"))
        found = re.fullmatch(rf"\s*{before}([0-9]{{1,9}})\s*", next(filter(None, texts), ""))
        return int(found[1]) if found else None

    start, step = stated("start_frame") or 0, stated("frame_filter", r"step\s*=\s*") or 1
    size, stop = stated("size"), stated("stop_frame")
    end = start + size * step if size else None if stop is None else stop + 1
    of_pictures = root.findtext("meta//mode", "").strip() == "annotation"
    return Task(range(start, end, step) if end else None, of_pictures)


def _size(sides: Iterable[str | None]) -> tuple[float, float] | None:
    try:
        width, height = map(number, sides)
    except ValueError:
        return None
    return (width, height) if min(width, height) >= 1 else None


def _shapes(root: Element) -> Iterator[tuple[Element, Element]]:
    return ((owner, shape) for owner in root if owner.tag in {"image", "track"} for shape in owner)


def _region(row: int, owner: Element, shape: Element, identity: str | None) -> Region:
    picture = cvat_frame(name := owner.get("name", "")) or name
    try:
        if owner.tag == "track":
            picture = int(number(shape.get("frame"))) + 1
        if shape.tag == "tag":
            return Region(row, picture, identity=identity)
        box = Box(*(number(shape.get(corner)) for corner in ("xtl", "ytl", "xbr", "ybr")))
        if number(shape.get("rotation", "0")) % 360:
            return Region(row, picture, fault="The box is rotated. Draw it upright.")
    except ValueError:
        return Region(row, picture, fault="Its frame or a corner is not a number. Export it again.")
    track = unless_placeholder(owner.get("id")) if owner.tag == "track" else None
    return Region(row, picture, box, track, identity, 0.5 if shape.get("occluded") == "1" else 1)
