"""The frames of a video, numbered and timed as they were recorded."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import IO, Any, NamedTuple

from PIL import Image

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes.regions import cvat_frame
from spred_reid.formats.records import File

SUFFIXES = {"mp4", "m4v", "mov", "avi", "mkv", "webm", "mpg", "mpeg", "ts", "wmv"}
"""They matter only where the decoder cannot say: it is missing, or the file is not whole."""
_STREAMS = ("mpeg", "mpegts", "dhav", "h264", "hevc", "m4v", "mpegvideo")
# Not playlists and the like, which would have FFmpeg open other files and addresses.
_FORMATS = ",".join(["mov", "avi", "matroska", "asf", "flv", "ogg", "mxf", "ivf", *_STREAMS])
_MAX_PIXELS = 50_000_000
_SAMPLED_BYTES = 2**24


class _Slot(NamedTuple):
    """A frame's place in the recording."""

    pts: int | None
    frame: Any = None
    """None if it was lost."""


class Video:
    """Frames must be asked for in order."""

    def __init__(self, file: File, opened: ExitStack, fps: float | None = None) -> None:
        if file.open is None:
            raise InvalidInputError(f"{file.name} is inside an archive. Give the video by itself.")
        self.digest = hashlib.sha256(file.read(_SAMPLED_BYTES)).digest()
        self._stream = _open(file.name, opened.enter_context(file.open()), opened)
        self._name, self._slots, self._fps = file.name, _slots(self._stream), fps
        self._number, self._slot, self._start = 0, _Slot(None), 0
        self._lost: set[int] = set()
        self._untimed = False

    @property
    def warnings(self) -> list[str]:
        """They are complete once the frames have been read."""
        found = []
        if self._lost:
            found.append(
                f"{self._name} is damaged from frame {min(self._lost)}, and {len(self._lost)} "
                "frames were lost. The later ones keep their numbers. If the tracker skipped the "
                "lost ones, encode the video again and track that."
            )
        if self._untimed and not self._fps:
            found.append(
                f"{self._name} has no timestamps, and was taken to have {self._rate:g} frames a "
                "second. If that is wrong, give --fps."
            )
        return found

    def get(self, picture: str | int) -> tuple[Image.Image, float | None]:
        """Return a frame, and how many seconds into the recording it is."""
        number = (
            (cvat_frame(picture.partition(".")[0]) or 0) if isinstance(picture, str) else picture
        )
        while self._number < number:
            self._advance()
        if number in self._lost:
            raise InvalidInputError(
                f"Frame {number} of {self._name} is damaged. Give a sound copy, if there is one."
            )
        if number < max(self._number, 1):
            raise InvalidInputError(f"It names no frame of {self._name}. Give the right pictures.")
        pts, frame = self._slot
        self._untimed |= pts is None
        elapsed = None if pts is None else float((pts - self._start) * self._stream.time_base)
        upright = frame.to_image().rotate(frame.rotation, expand=True)
        return upright, (number - 1) / self._rate if elapsed is None else elapsed

    def size(self, _picture: str | int) -> tuple[int, int]:
        while self._slot.frame is None:
            self._advance()
        return self.get(self._number)[0].size

    @property
    def _rate(self) -> float:
        return self._fps or float(self._stream.guessed_rate or 25)

    def _advance(self) -> None:
        try:
            self._slot = next(self._slots)
        except Exception as error:  # FFmpeg's errors map to many of Python's.
            raise InvalidInputError(
                f"{self._name} ends after frame {self._number}. Give all of it, and its own boxes."
            ) from error
        self._number += 1
        if self._number == 1:
            self._start = self._slot.pts or 0
        if self._slot.frame is None:
            self._lost.add(self._number)


def begins_a_video(data: bytes) -> bool:
    with suppress(InvalidInputError), ExitStack() as opened:
        return bool(_open("", io.BytesIO(data), opened))
    return False


class _Nameless:
    """FFmpeg would otherwise take a hint from the file's extension."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.read, self.seek, self.tell = stream.read, stream.seek, stream.tell


def _open(name: str, stream: IO[bytes], opened: ExitStack) -> Any:
    """Return a file's first video stream."""
    try:
        import av
    except ImportError as error:
        raise InvalidInputError(
            "Reading video needs PyAV. Install again with `make install FROM='.[video]'`, "
            "or give frames."
        ) from error
    try:
        options = {"format_whitelist": _FORMATS, "max_pixels": str(_MAX_PIXELS)}
        return opened.enter_context(av.open(_Nameless(stream), "r", options=options)).streams.video[
            0
        ]
    except Exception as error:  # FFmpeg's errors map to many of Python's.
        raise InvalidInputError(
            f"{name} is not a video that can be read. It may be cut short, as when a recording "
            "was broken off or is still being copied. Give all of it, or convert it to MP4."
        ) from error


def _packets(stream: Any) -> Iterator[Any]:
    """Where recordings were joined and the timestamps begin again, make them carry on."""
    shift, last = 0, None
    for packet in stream.container.demux(stream):
        if packet.dts is not None:
            if last is not None and packet.dts + shift < last:
                shift = last + (packet.duration or 0) - packet.dts
            last = packet.dts = packet.dts + shift
        if packet.pts is not None:
            packet.pts += shift
        yield packet


def _slots(stream: Any) -> Iterator[_Slot]:
    """Give every frame in the order shown. A bad packet costs those up to the next keyframe."""
    from av.error import FFmpegError

    decoder, resumed_at = stream.codec_context, None
    # A stream may have been joined midway, and no decoder counts what precedes its first keyframe.
    begun = stream.container.format.name not in _STREAMS
    damaged: list[_Slot] = []
    for packet in _packets(stream):
        begun |= packet.is_keyframe
        if damaged and packet.size and not packet.is_keyframe:
            damaged.append(_Slot(packet.pts))
            continue
        if damaged:
            timed = all(slot.pts is not None for slot in damaged)
            lost = [_Slot(None)] * len(damaged)  # Without times, the sound ones have no place.
            yield from sorted(damaged, key=lambda slot: slot.pts or 0) if timed else lost
            damaged, resumed_at = [], packet.pts
        elif resumed_at is not None and packet.pts is not None and packet.pts < resumed_at:
            yield _Slot(packet.pts)  # It follows the keyframe, but leans on the lost frames.
            continue
        try:
            yield from map(_shown, decoder.decode(packet))
        except FFmpegError:
            if begun and packet.size:
                damaged = [_Slot(packet.pts)]
                with suppress(FFmpegError):
                    damaged += map(_shown, decoder.decode(None))
                decoder.flush_buffers()


def _shown(frame: Any) -> _Slot:
    return _Slot(frame.pts, None if frame.is_corrupt else frame)
