"""Label Studio's JSON export. A task's picture is matched by name, and never fetched."""

import json
import re
from collections import Counter, defaultdict
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes.regions import Annotations, Box, Region, identity_field, number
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
            f"{name} is not a Label Studio export ({cause}). Export as JSON, not JSON-MIN."
        ) from error
    done = [[a.result for a in task.annotations if not a.was_cancelled] for task in tasks]
    results = [result for some in done for annotation in some for result in annotation]
    fields = {r.from_name for r in results if r.value.words or r.from_name == wanted}
    field = identity_field(fields, wanted, needed=naming) if results else None

    regions, left_out = [], Counter[str]()
    for row, (task, annotations) in enumerate(zip(tasks, done, strict=True), start=1):
        batch = task.data.get("batch")
        blank = Region(row, "", batch=batch if isinstance(batch, str) else None)
        try:
            blank = blank._replace(picture=_picture(task))
            opinions = [found for results in annotations if (found := _regions(results, field))]
            if len({tuple(sorted(who or "" for _, who in found)) for found in opinions}) > 1:
                raise ValueError("its annotations disagree")
        except ValueError as error:
            regions.append(
                blank._replace(fault=f"Cannot use it: {error}. Mend it in Label Studio.")
            )
            continue
        if opinions:
            regions += [blank._replace(box=box, identity=who) for box, who in opinions[-1]]
        else:
            left_out["not annotated"] += 1
    return Annotations("Label Studio", regions, left_out)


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


def _regions(results: list[_Result], field: str | None) -> list[tuple[Box | None, str | None]]:
    """Results that share an id describe one box. A picture's name holds for its only box."""
    boxes = {}
    names: dict[str | None, set[str]] = defaultdict(set)
    for result in results:
        value = result.value
        key = None if value.x is None else result.id or ""
        if value.x is not None and value.width is not None:
            if value.rotation:
                raise ValueError("a box is rotated")
            across, down = (
                number(side) / 100 for side in (result.original_width, result.original_height)
            )
            left, top = number(value.x) * across, number(value.y) * down
            boxes[key] = Box(
                left, top, left + number(value.width) * across, top + number(value.height) * down
            )
        if result.from_name == field:
            words = [value.words] if isinstance(value.words, str) else value.words or value.labels
            names[key] |= {word.strip() for word in words} - {"", *PLACEHOLDERS}
    if len(boxes) == 1:
        names[next(iter(boxes))] |= names[None]
    if any(len(found) > 1 for found in names.values()):
        raise ValueError("it gives one person two names")
    if boxes:
        return [(box, next(iter(names[key]), None)) for key, box in boxes.items()]
    return [(None, who) for who in names[None]]
