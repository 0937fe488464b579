"""Frames that are files, and the number that each has in its recording."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from PIL import Image

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes.regions import Task, cvat_frame
from spred_reid.formats.files import Finder
from spred_reid.formats.records import File

_DIGITS = re.compile(r"([0-9]{1,18})")
_EXPORTED = ("img1/", "images/")  # where MOT and CVAT put a recording's frames
_SAMPLED_STILLS, _SAMPLED_BYTES = 16, 2**24
_MOST_FRAMES = 10**5  # A count that begins later is a time or a camera's own, and not the frame's.

Decode = Callable[[File], Image.Image]
"""Raises InvalidInputError for what is not an image."""
Numbered = list[tuple[int, File]]


class Stills:
    """They are found by name, or by their frame's number, which counts from 1."""

    def __init__(self, files: Sequence[File], decode: Decode, task: Task | None) -> None:
        """`task` is what a CVAT export says of its frames."""
        self._finder, self._decode, self._files = Finder(files), decode, files
        self._numbered: dict[int, set[File]] = defaultdict(set)
        self._doubt: str | None = None
        self._fault: str | None = None
        self.warnings: list[str] = []
        exported = [file for file in files if file.name.startswith(_EXPORTED)]
        frames = exported if 3 * len(exported) >= len(files) else files
        try:
            for number, file in self._number(frames, task) if frames else ():
                self._numbered[number].add(file)
        except InvalidInputError as error:  # It matters only if a number is asked for.
            self._fault = str(error)

    @property
    def digest(self) -> bytes:
        """A few stills tell recordings apart, and most of the others are never read."""
        numbered = (file for _, files in sorted(self._numbered.items()) for file in _by_name(files))
        digest, files = hashlib.sha256(), list(numbered) or self._files
        for file in files[:: 1 + len(files) // _SAMPLED_STILLS]:
            with suppress(InvalidInputError):  # Each of its boxes will say so.
                digest.update(file.read(_SAMPLED_BYTES))
        return digest.digest()

    def surely_has(self, picture: str | int) -> bool:
        if isinstance(picture, str):
            return bool(self._finder.find(picture))
        return picture in self._numbered and not self._doubt

    def get(self, picture: str | int) -> tuple[Image.Image, float | None]:
        """Return a picture, and None for its time, which a still does not tell."""
        if isinstance(picture, str):
            found, what = self._finder.find(picture), repr(picture)
        elif self._fault:
            raise InvalidInputError(self._fault)
        else:
            found, what = self._numbered.get(picture, set()), f"frame {picture}"
            self.warnings = [self._doubt] if self._doubt else []
        if len(found) != 1:
            raise InvalidInputError(
                f"{len(found)} of the pictures given are {what}. Give exactly one."
            )
        return self._decode(next(iter(found))), None

    def size(self, picture: str | int) -> tuple[int, int]:
        return self.get(picture)[0].size

    def _number(self, files: Sequence[File], task: Task | None) -> Numbered:
        if task and task.of_pictures:
            return self._as_cvat_sorts(files, task.frames)
        ordered = sorted(_sequence(files), key=_natural)
        if task and task.frames and len(task.frames) == len(ordered):
            return _paired(task.frames, ordered)
        counts = _counts(ordered)
        if not counts or counts[0] >= _MOST_FRAMES:
            self._doubt = (
                f"The pictures' names do not number the frames, so {ordered[0].name} was taken for "
                "the first, and the rest in order. If that is wrong, number them."
            )
            return _paired(range(len(ordered)), ordered)
        first = ordered[0].name
        by_cvat = task and cvat_frame(_stem(first).rpartition("/")[2]) is not None
        from_zero = counts[0] == 0 or (by_cvat and (counts[0] != 1 or first.startswith(_EXPORTED)))
        return _paired(counts if from_zero else (count - 1 for count in counts), ordered)

    def _as_cvat_sorts(self, files: Sequence[File], frames: range | None) -> Numbered:
        """A task of pictures numbers them in the order of their names as text."""
        if frames and len(frames) != len(files) and len(frames) != len(_sequence(files)):
            raise InvalidInputError(
                f"The task has {len(frames)} pictures, and {len(files)} were given. Give exactly "
                "its own, or export it as CVAT for images, which names them."
            )
        ordered = _by_name(_sequence(files) if frames and len(frames) != len(files) else files)
        if ordered != sorted(ordered, key=_natural):
            self._doubt = (
                "The pictures were taken in CVAT's usual order, in which 10 comes before 2. If the "
                "task was sorted in another way, export it as CVAT for images, which names them."
            )
        return _paired(frames or range(len(ordered)), ordered)


def _sequence(files: Sequence[File]) -> Sequence[File]:
    """Return the files whose names differ only in their numbers, or all if few are alike."""
    alike: dict[str, list[File]] = defaultdict(list)
    for file in files:
        folder, _, stem = _stem(file.name).rpartition("/")
        if _DIGITS.search(stem):
            alike[f"{folder}/{_DIGITS.sub('0', stem)}"].append(file)
    first, second, *_ = sorted([*alike.values(), [], []], key=len, reverse=True)
    if 2 * (len(first) + len(second)) < len(files):
        return files
    if 2 * len(second) > len(first):
        raise InvalidInputError(
            f"The pictures are of several sequences, such as {first[0].name} and "
            f"{second[0].name}. Give only the frames of one recording."
        )
    return first


def _counts(ordered: Sequence[File]) -> list[int]:
    """Return the one number that changes from name to name, if there is such."""
    parts = [_natural(file) for file in ordered]
    if len({tuple(name[::2]) for name in parts}) > 1:
        return []
    columns = [list(map(int, numbers)) for numbers in zip(*(p[1::2] for p in parts), strict=True)]
    changing = [numbers for numbers in columns if len(set(numbers)) > 1] or columns[-1:]
    return changing[0] if len(changing) == 1 else []


def _paired(counted_from_zero: Iterable[int], files: Sequence[File]) -> Numbered:
    return [(count + 1, file) for count, file in zip(counted_from_zero, files, strict=True)]


def _natural(file: File) -> list[str | int]:
    """Return a name's text and numbers in turn, so that 2 sorts before 10."""
    parts = _DIGITS.split(_stem(file.name))
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def _by_name(files: Iterable[File]) -> list[File]:
    return sorted(files, key=lambda file: file.name)


def _stem(name: str) -> str:
    return re.sub(r"\.[A-Za-z]\w*$", "", name)
