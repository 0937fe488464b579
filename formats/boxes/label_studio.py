"""Label Studio's JSON export. A task's picture is matched by name, and never fetched."""

import json
import re
from collections import Counter, defaultdict
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes.regions import (
    FORMATS,
    Annotations,
    Box,
    Region,
    identity_field,
    not_people,
    number,
)
from spred_reid.formats.sheets.cells import PLACEHOLDERS
from spred_reid.formats.sheets.sheets import decode

_PICTURE = re.compile(r"\.(jpe?g|png|webp|bmp|tiff?|avif|hei[cf])($|[?&])", re.IGNORECASE)


class _Value(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    x: float | None = None
    y: float = 0
    width: float | None = None
    height: float = 0
    rotation: float | None = 0
    words: list[str] | str = Field([], validation_alias=AliasChoices("text", "choices", "number"))
    labels: list[str] = Field([], validation_alias=AliasChoices("rectanglelabels", "labels"))


class _Result(BaseModel):
    id: str | None = None
    type: str = ""
    from_name: str = ""
    original_width: float | None = None
    original_height: float | None = None
    value: _Value = _Value()


class _Annotation(BaseModel):
    was_cancelled: bool = False
    result: list[_Result] = []


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = Field(
        [], validation_alias=AliasChoices("annotations", "completions")
    )


def read(name: str, data: bytes, wanted: str | None, *, naming: bool) -> Annotations:
    """`naming` says that it is read for its identities, and so must have some."""
    try:
        tasks = TypeAdapter(list[_Task]).validate_python(json.loads(decode(data)))
    except (ValueError, RecursionError) as error:
        fault = error.errors()[0] if isinstance(error, ValidationError) else None
        cause = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" if fault else error
        raise InvalidInputError(
            f"{name} is not a Label Studio export ({cause}). If it is from there, export as "
            f"JSON, not JSON-MIN. {FORMATS}"
        ) from error
    done = [[a.result for a in task.annotations if not a.was_cancelled] for task in tasks]
    results = [result for some in done for annotation in some for result in annotation]
    if any(result.type.startswith("video") for result in results):
        raise InvalidInputError(
            f"{name} is Label Studio's export of a video, which is not read. Convert it. {FORMATS}"
        )
    fields = {r.from_name for r in results if r.value.words or r.from_name == wanted}
    field = identity_field(fields, wanted, needed=naming) if results else None

    regions, left_out, warnings = [], Counter[str](), list[str]()
    classes = [result for result in results if result.from_name != field]
    others = not_people((label for r in classes for label in r.value.labels), warnings)
    for row, (task, annotations) in enumerate(zip(tasks, done, strict=True), start=1):
        batch = task.data.get("batch")
        blank = Region(row, "", batch=batch if isinstance(batch, str) else None)
        try:
            blank = blank._replace(picture=_picture(task))
            people = [_without(others, results, field) for results in annotations]
            opinions = [found for kept, _ in people if (found := _regions(kept, field, blank))]
            if len({tuple(sorted(r.identity or "" for r in found)) for found in opinions}) > 1:
                raise ValueError("its annotations disagree")
        except ValueError as error:
            regions.append(
                blank._replace(fault=f"Cannot use it: {error}. Mend it in Label Studio.")
            )
            continue
        if dropped := people[-1][1] if people else 0:
            left_out["not people"] += dropped
        if opinions:
            regions += opinions[-1]
        elif not dropped:
            left_out["not annotated"] += 1
    return Annotations("Label Studio", regions, left_out, warnings)


def _without(
    others: set[str], results: list[_Result], field: str | None
) -> tuple[list[_Result], int]:
    """Drop all that describes a box with only such labels, and count those boxes."""
    labels: dict[str | int, set[str]] = defaultdict(set)
    keys = [result.id or place for place, result in enumerate(results)]
    for key, result in zip(keys, results, strict=True):
        labels[key].update(result.value.labels if result.from_name != field else ())
    unwanted = {key for key, own in labels.items() if own and own <= others}
    kept = [result for key, result in zip(keys, results, strict=True) if key not in unwanted]
    # A name for the whole picture must not make a crop of it, once its only box has gone.
    return kept if not unwanted or any(r.value.x is not None for r in kept) else [], len(unwanted)


def _picture(task: _Task) -> str:
    if isinstance(task.data.get("batch"), str) and isinstance(task.data.get("file"), str):
        return str(task.data["file"])  # one of our own tasks
    found = [text for text in task.data.values() if isinstance(text, str) and _PICTURE.search(text)]
    if len(found) != 1:
        raise ValueError(f"it shows {len(found)} pictures, and not one")
    if not re.match(r"/|\w+://", found[0]):
        return found[0]
    url = urlsplit(found[0])
    query, path = parse_qs(url.query), unquote(url.path)
    if local := query.get("d"):
        return local[0]
    # An upload loses its folders. Label Studio serves it from either of two addresses.
    if uploaded := query.get("filepath", [path] if path.startswith("/data/upload/") else []):
        return uploaded[0].rpartition("/")[2]
    return path.lstrip("/")


def _regions(results: list[_Result], field: str | None, blank: Region) -> list[Region]:
    """Results that share an id describe one box. A picture's name holds for its only box."""
    boxes = {}
    names: dict[str | None, set[str]] = defaultdict(set)
    for result in results:
        value = result.value
        key = None if value.x is None else result.id or ""
        if value.width is not None:
            if value.x is None:
                raise ValueError("a box has no x")
            if value.rotation:
                raise ValueError("a box is rotated")
            width, height = number(result.original_width), number(result.original_height)
            across, down = width / 100, height / 100
            left, top = number(value.x) * across, number(value.y) * down
            box = Box(
                left, top, left + number(value.width) * across, top + number(value.height) * down
            )
            boxes[key] = blank._replace(box=box, size=(width, height))
        if result.from_name == field:
            words = [value.words] if isinstance(value.words, str) else value.words or value.labels
            names[key] |= {word.strip() for word in words} - {"", *PLACEHOLDERS}
    if len(boxes) == 1:
        names[next(iter(boxes))] |= names[None]
    if any(len(found) > 1 for found in names.values()):
        raise ValueError("it gives one person two names")
    if boxes:
        return [box._replace(identity=next(iter(names[key]), None)) for key, box in boxes.items()]
    return [blank._replace(identity=who) for who in names[None]]
