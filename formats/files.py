"""Files on disk and uploaded, and finding one by the name that a user wrote."""

import io
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from spred_reid.common import names
from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.records import File

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx"}


def is_clutter(name: str) -> bool:
    return any(part.startswith(".") or part.lower() in _CLUTTER for part in name.split("/"))


def suffix(name: str) -> str:
    return name.rpartition("/")[2].rpartition(".")[2].lower()


def on_disk(path: Path | str, name: str | None = None) -> File:
    return File(name or Path(path).name, partial(read_file, path), partial(_open, path))


def uploaded(name: str, stream: IO[bytes]) -> File:
    def rewound() -> IO[bytes]:
        stream.seek(0)
        return stream

    return File(name.replace("\\", "/"), lambda limit: rewound().read(limit), rewound)


def walk(folder: Path) -> Iterator[File]:
    """Its files at any depth, in order of name, without entering hidden folders."""

    def refuse(error: OSError) -> None:
        raise _unreadable(error.filename, error)

    for parent, children, files in os.walk(folder, onerror=refuse):
        children[:] = sorted(child for child in children if not is_clutter(child))
        inside = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        for name in sorted(files):
            yield on_disk(f"{parent}/{name}", inside + name)


def read_file(path: Path | str, limit: int) -> bytes:
    with _open(path) as stream:
        return stream.read(min(limit, os.fstat(stream.fileno()).st_size))


class Finder:
    def __init__(self, files: Iterable[File]) -> None:
        self._by_base: dict[str, list[tuple[str, File]]] = defaultdict(list)
        for file in files:
            name = names.spelled(file.name)
            self._by_base[names.base(name)].append((name, file))

    def find(self, name: str) -> set[File]:
        """The files of that name; failing that, of a name that differs only as users' do."""
        for wanted in names.guesses(names.spelled(name)):
            if found := names.closest(wanted, self._by_base.get(names.base(wanted), ())):
                return found
        return set()


def _open(path: Path | str) -> IO[bytes]:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # noqa: PTH116 (a Path costs as much again)
            raise ValueError("it is not a regular file")
        return io.FileIO(path)
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path | str, error: Exception) -> InvalidInputError:
    cause = getattr(error, "strerror", error)
    return InvalidInputError(f"Cannot read {path}: {cause}. Check the path.")
