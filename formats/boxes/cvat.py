"""CVAT XML 1.1, for images and for video. Its <meta>, which names the task's owner, is not read."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes.regions import Annotations, Box, Region, identity_field, number
from spred_reid.formats.sheets.cells import unless_placeholder

_UNSET = {"", "__undefined__"}
_PEOPLE = {"person", "pedestrian", "people", "human"}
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
    labels = {shape.get(_LABEL, owner.get(_LABEL, "")).lower() for owner, shape in shapes}
    if field == _LABEL and not wanted and (len(labels) < 2 or labels & _PEOPLE):
        raise InvalidInputError(
            f"{name} has classes but no identities. Add an `identity` attribute."
        )

    regions, left_out = [], Counter[str]()
    for row, (owner, shape) in enumerate(shapes, start=1):
        label = shape.get(_LABEL, owner.get(_LABEL, ""))
        said = {_LABEL: label} | {a.get("name", ""): a.text or "" for a in shape.iter("attribute")}
        who = said.get(field, "").strip() if field else ""
        identity = None if who in _UNSET else unless_placeholder(who)
        if shape.get("outside") == "1":
            left_out["marked outside"] += 1
        elif shape.tag not in {"box", "tag"} or (shape.tag == "tag" and not identity):
            left_out["not boxes"] += 1
        elif shape.tag == "box" and labels & _PEOPLE and label.lower() not in _PEOPLE:
            left_out["not people"] += 1
        else:
            regions.append(_region(row, owner, shape, identity))
    return Annotations("CVAT", regions, left_out)


def _shapes(root: Element) -> Iterator[tuple[Element, Element]]:
    return ((owner, shape) for owner in root if owner.tag in {"image", "track"} for shape in owner)


def _region(row: int, owner: Element, shape: Element, identity: str | None) -> Region:
    picture: str | int = owner.get("name", "")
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
