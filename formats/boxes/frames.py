"""The pictures that boxes were drawn on: files, or the frames of a video."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from PIL import Image

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.files import Finder
from spred_reid.formats.records import File

VIDEOS = {"mp4", "m4v", "mov", "avi", "mkv", "webm", "mpg", "mpeg", "ts", "wmv"}
# Not playlists and the like, which would have FFmpeg open other files and addresses.
_CONTAINERS = "mov,mp4,avi,matroska,webm,mpeg,mpegts,asf"
_MAX_PIXELS = 50_000_000
_SAMPLED_STILLS, _SAMPLED_BYTES = 16, 2**24

Decode = Callable[[File], Image.Image]
"""Raises InvalidInputError for what is not an image."""


class Stills:
    """By name, or by number: that which ends a file's name, or else its place in name order."""

    def __init__(self, files: Sequence[File], decode: Decode) -> None:
        self._finder, self._decode = Finder(files), decode
        endings = [re.search(r"(\d{1,18})\.\w+$", file.name) for file in files]
        numbers = [int(ending[1]) for ending in endings if ending]
        # Long numbers are times or a camera's own count, and not frames.
        if len(set(numbers)) < len(files) or min(numbers, default=0) >= 10**5:
            numbers, files = list(range(len(files))), sorted(files, key=lambda file: file.name)
        first = 1 if min(numbers, default=1) == 0 else 0
        self._numbered = {number + first: file for number, file in zip(numbers, files, strict=True)}

    @property
    def digest(self) -> bytes:
        """A few stills tell recordings apart, and most of the others are never read."""
        digest, files = hashlib.sha256(), [file for _, file in sorted(self._numbered.items())]
        for file in files[:: 1 + len(files) // _SAMPLED_STILLS]:
            with suppress(InvalidInputError):  # Each of its boxes will say so.
                digest.update(file.read(_SAMPLED_BYTES))
        return digest.digest()

    def file(self, picture: str | int) -> File:
        if isinstance(picture, int):
            found = {self._numbered[picture]} if picture in self._numbered else set()
        else:
            found = self._finder.find(picture)
        if len(found) != 1:
            raise InvalidInputError(
                f"{len(found)} of the pictures given are {picture!r}. Give exactly one."
            )
        return found.pop()

    def get(self, picture: str | int) -> tuple[Image.Image, float | None]:
        """With how many seconds into the recording it is, if that is known."""
        return self._decode(self.file(picture)), None

    def size(self, picture: str | int) -> tuple[int, int]:
        return self.get(picture)[0].size


class Video:
    """Frames must be asked for in order."""

    def __init__(self, file: File, opened: ExitStack) -> None:
        try:
            import av
        except ImportError as error:
            raise InvalidInputError(
                "Reading video needs PyAV. Install again with `make install FROM='.[video]'`, "
                "or give frames."
            ) from error
        if file.open is None:
            raise InvalidInputError(f"{file.name} is inside an archive. Give the video by itself.")
        self._name, self._number, self._start = file.name, 0, 0.0
        self._frame: Any = None
        self.digest = hashlib.sha256(file.read(_SAMPLED_BYTES)).digest()
        try:
            options = {"format_whitelist": _CONTAINERS, "max_pixels": str(_MAX_PIXELS)}
            stream = opened.enter_context(file.open())
            video = opened.enter_context(av.open(stream, "r", options=options))
            self._frames: Iterator[Any] = video.decode(video.streams.video[0])
        except Exception as error:  # FFmpeg's errors map to many of Python's
            raise InvalidInputError(
                f"{file.name} is not a video that can be read ({error}). Give an MP4, MKV or AVI."
            ) from error

    def get(self, picture: str | int) -> tuple[Image.Image, float | None]:
        if isinstance(picture, str):  # as CVAT names a video's frames
            named = re.fullmatch(r"frame_(\d{1,18})(\.\w+)?", picture)
            picture = int(named[1]) + 1 if named else 0
        if picture < max(self._number, 1):
            raise InvalidInputError(f"It names no frame of {self._name}. Give the right pictures.")
        try:
            while self._number < picture:
                self._frame, self._number = next(self._frames), self._number + 1
                if self._number == 1:
                    self._start = self._frame.time or 0
            upright = self._frame.to_image().rotate(self._frame.rotation, expand=True)
        except Exception as error:
            raise InvalidInputError(
                f"{self._name} ends, or is damaged, after frame {self._number}. Give all of it."
            ) from error
        return upright, None if self._frame.time is None else self._frame.time - self._start

    def size(self, _picture: str | int) -> tuple[int, int]:
        return self.get(1)[0].size
