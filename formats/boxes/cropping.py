"""Cut the boxes of an annotation file out of its frames."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from math import ceil, floor

from PIL import Image

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes.frames import Stills, Video
from spred_reid.formats.boxes.regions import Annotations, Box, Region, thin
from spred_reid.formats.records import Entry, Source, refusal

_SMALLEST = 4  # pixels each way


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
    left_out, chosen = Counter[str](), []
    for recording in recordings:
        regions, frame = recording.annotations.regions, None
        if tracked := next((region for region in regions if region.track), None):
            with suppress(InvalidInputError):  # each of its boxes will say so
                frame = Box(0, 0, *recording.frames.size(tracked.picture))
        chosen.append(thin(regions, per_track, frame))
        left_out += recording.annotations.left_out
        left_out += Counter({"more of a track than is kept": len(regions) - len(chosen[-1])})

    def entries() -> Iterator[Entry]:
        for recording, regions in zip(recordings, chosen, strict=True):
            # Trackers number each recording's tracks from 1.
            scope = f"{recording.name}/" if len(recordings) > 1 else ""
            camera = recording.name if name_cameras else None
            yield from _entries(recording, regions, camera, scope, left_out)

    kind = recordings[0].annotations.format
    named = any(region.identity for regions in chosen for region in regions)
    return Source(kind, entries(), sum(map(len, chosen)), left_out, names_people=named)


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
        for region in group:
            file = f"{stem}-{region.track or region.row}.jpg"
            if image is None or region.fault:
                yield Entry(file, refusal(f"Row {region.row}: {region.fault or missing}"))
            elif data := _encode(image, region.box):
                track = region.track and scope + region.track
                who = region.identity
                yield Entry(file, data.read, camera, None, track, who, seconds, recording.digest)
            else:
                left_out["outside the frame, or too small"] += 1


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
