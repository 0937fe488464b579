"""Find, among some files, the pictures that boxes were drawn on: stills, or one video."""

import re
from collections.abc import Sequence
from contextlib import ExitStack

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes import video
from spred_reid.formats.boxes.regions import Annotations
from spred_reid.formats.boxes.stills import Decode, Stills
from spred_reid.formats.boxes.video import Video
from spred_reid.formats.files import suffix
from spred_reid.formats.records import File

_PICTURES = {"jpg", "jpeg", "png", "webp", "bmp", "tif", "tiff", "avif", "heic", "heif"}
_TEXTS = {"txt", "ini", "xml", "json", "csv", "md", "log"}
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|BM|II[*+]\0|MM\0[*+]|RIFF....WEBP|....ftyp(avi[fs]|he|mif1)", re.DOTALL
)


def begins_a_picture(data: bytes) -> bool:
    return bool(_SIGNATURE.match(data))


def find(
    files: Sequence[File],
    annotations: Annotations,
    decode: Decode,
    opened: ExitStack,
    fps: float | None,
) -> Stills | Video:
    """Stills that are plainly the frames come first, then a video, then any other stills."""
    alone = len(files) == 1  # Then only its content counts.
    files = [file for file in files if alone or suffix(file.name) not in _TEXTS]
    # A damaged frame is known by its extension, and so keeps its place among the others.
    pictures = [
        file
        for file in files
        if (not alone and suffix(file.name) in _PICTURES) or _is_picture(file)
    ]
    stills = Stills(pictures, decode, annotations.task)
    wanted = {region.picture for region in annotations.regions if not region.fault}
    if pictures and 2 * sum(map(stills.surely_has, wanted)) > len(wanted):
        return stills

    videos, faults, known = {}, [], set(pictures)
    for file in (file for file in files if file not in known):
        try:
            videos[file.name] = Video(file, opened, fps)
        except InvalidInputError as error:
            if alone or suffix(file.name) in video.SUFFIXES:
                faults.append(error)
        if len(videos) > 1:
            raise InvalidInputError(
                f"{' and '.join(videos)} are both videos. Give the one that the boxes are of."
            )
    if faults:
        raise faults[0]
    if not videos and not pictures:
        raise InvalidInputError("The boxes need their frames, or one video. Give them as well.")
    return next(iter(videos.values()), stills)


def _is_picture(file: File) -> bool:
    try:
        return begins_a_picture(file.read(16))
    except InvalidInputError:  # A stray link, say, changes nothing.
        return False
