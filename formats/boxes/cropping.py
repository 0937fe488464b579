"""Cut the boxes of an annotation file out of its frames."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from math import ceil, floor, isclose

from PIL import Image

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes.regions import Annotations, Box, Region, thin
from spred_reid.formats.boxes.stills import Stills
from spred_reid.formats.boxes.video import Video
from spred_reid.formats.records import Entry, Source, refusal

_SMALLEST = 4  # pixels each way
_STRETCH = 0.02  # how far a scaled picture's proportions may be off, as rounding makes them
_MOST_OUTSIDE = 0.25  # the share of boxes that people who walk out of view can account for


@dataclass(frozen=True)
class Recording:
    name: str
    """Begins its crops' file names."""
    annotations: Annotations
    frames: Stills | Video
    fps: float | None
    digest: str
    """Differs between recordings, and between two runs of a tracker, whatever their names."""


def cut(recordings: Sequence[Recording], per_track: int, *, name_cameras: bool) -> Source:
    """With `name_cameras`, each recording is a camera of its own."""
    left_out, chosen, warnings = Counter[str](), [], list[str]()
    for recording in recordings:
        regions, frame = recording.annotations.regions, None
        warnings += recording.annotations.warnings
        framed = [region for region in regions if region.box and isinstance(region.picture, int)]
        if framed:
            with suppress(InvalidInputError):  # each of its boxes will say so
                frame = Box(0, 0, *(framed[0].size or recording.frames.size(framed[0].picture)))
                warnings += _overrun(recording.name, framed, frame)
        chosen.append(thin(regions, per_track, frame))
        left_out += recording.annotations.left_out
        left_out += Counter({"more of a track than is kept": len(regions) - len(chosen[-1])})

    def entries() -> Iterator[Entry]:
        for recording, regions in zip(recordings, chosen, strict=True):
            # Trackers number each recording's tracks from 1.
            scope = f"{recording.name}/" if len(recordings) > 1 else ""
            camera = recording.name if name_cameras else None
            yield from _entries(recording, regions, camera, scope, left_out)
            warnings.extend(recording.frames.warnings)

    kind = recordings[0].annotations.format
    named = any(region.identity for regions in chosen for region in regions)
    count = sum(map(len, chosen))
    return Source(kind, entries(), count, left_out, names_people=named, warnings=warnings)


def _overrun(name: str, regions: Sequence[Region], frame: Box) -> Iterator[str]:
    boxes = [region.box for region in regions if region.box]
    outside = sum(2 * (box & frame).area < box.area for box in boxes)
    if outside > _MOST_OUTSIDE * len(boxes):
        yield (
            f"{outside} of {len(boxes)} boxes overrun the frames of {name}, which are "
            f"{frame.right:g} x {frame.bottom:g}. If the tracker saw larger frames, such as a "
            "camera's main stream, every crop is wrong. Give the frames that it saw."
        )


def _entries(
    recording: Recording,
    regions: Sequence[Region],
    camera: str | None,
    scope: str,
    left_out: Counter[str],
) -> Iterator[Entry]:
    ordered = sorted(regions, key=lambda r: (isinstance(r.picture, str), r.picture, r.row))
    for picture, group in groupby(ordered, lambda region: region.picture):
        image, seconds, missing = None, None, None
        try:
            image, seconds = recording.frames.get(picture)
        except InvalidInputError as error:
            missing = str(error)
        if recording.fps and isinstance(picture, int):
            seconds = (picture - 1) / recording.fps
        stem = picture if isinstance(picture, str) else f"{recording.name}/{picture:06}"
        seen = Counter[str]()
        for region in group:
            seen[name := f"{stem}-{region.track or region.row}"] += 1
            file = f"{name}-{seen[name]}.jpg" if seen[name] > 1 else f"{name}.jpg"
            fault = region.fault or missing or (image and _misfit(region, image))
            if image is None or fault:
                yield Entry(file, refusal(f"Row {region.row}: {fault}"))
            elif data := _encode(image, _scaled(region, image)):
                track = region.track and scope + region.track
                who = region.identity
                yield Entry(file, data.read, camera, None, track, who, seconds, recording.digest)
            else:
                left_out["outside the frame, or too small"] += 1


def _misfit(region: Region, image: Image.Image) -> str | None:
    width, height = region.size or image.size
    if region.box and not isclose(width * image.height, height * image.width, rel_tol=_STRETCH):
        return (
            f"It was drawn on a picture of {width:g} x {height:g}, and this one is {image.width} x "
            f"{image.height}. Give the pictures that were annotated."
        )
    return None


def _scaled(region: Region, image: Image.Image) -> Box | None:
    if not (region.box and region.size and all(region.size)):
        return region.box
    across, down = image.width / region.size[0], image.height / region.size[1]
    left, top, right, bottom = region.box
    return Box(left * across, top * down, right * across, bottom * down)


def _encode(image: Image.Image, box: Box | None) -> io.BytesIO | None:
    whole = Box(0, 0, *image.size)
    left, top, right, bottom = (box or whole) & whole
    if min(right - left, bottom - top) < _SMALLEST:
        return None
    data, edges = io.BytesIO(), (floor(left), floor(top), ceil(right), ceil(bottom))
    crop = image.crop(edges)
    crop.thumbnail((2048, 2048))  # far more than any model looks at, and within JPEG's limits
    crop.save(data, "JPEG", quality=95)
    data.seek(0)
    return data
