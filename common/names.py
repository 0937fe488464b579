"""Names as users write them: of files, and of cameras, people and the like."""

import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterable

from spred_reid.common.errors import InvalidInputError

CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-(?=.)")
# These take no room: the soft hyphen, zero-width spaces and joiners, and marks of direction.
_INVISIBLE = re.compile("[\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
MAX_LENGTH = 1000


def clean(text: str, what: str) -> str:
    """A name without surrounding spaces and in one Unicode spelling."""
    name = unicodedata.normalize("NFC", text).strip()
    if not name:
        raise InvalidInputError(f"The {what} is empty. Give it a value.")
    if len(name) > MAX_LENGTH:
        raise InvalidInputError(f"The {what} is over {MAX_LENGTH} characters. Shorten it.")
    if CONTROL.search(name):
        raise InvalidInputError(f"The {what} {name!r} holds a control character. Remove it.")
    return name


def normal(name: str) -> str:
    """Return the form in which names are compared: NFKC, with single spaces and nothing unseen."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", _INVISIBLE.sub("", name))
    return " ".join(name.split())


def alike(name: str, known: Collection[str]) -> list[str]:
    """Return the name if it is known, and else the known names with its normal form."""
    wanted = normal(name)
    return [name] if name in known else [other for other in known if normal(other) == wanted]


def spellings(wanted: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Say how to store each name: as the first known one that is alike, or else with plain spaces.

    A known name always stays itself, so names that were once told apart are never merged.
    """
    exact = dict.fromkeys(known)
    first = {normal(name): name for name in reversed(exact)}
    return {
        name: name if name in exact else first.setdefault(normal(name), " ".join(name.split()))
        for name in wanted
    }


def spelled(file: str) -> str:
    """A file's name in one Unicode spelling, with forward slashes and no leading `./`."""
    path = unicodedata.normalize("NFC", file).strip().replace("\\", "/")
    return "/" * path.startswith("/") + "/".join(p for p in path.split("/") if p not in {"", "."})


def guesses(file: str) -> list[str]:
    """The name, and then the name without the prefix that Label Studio gives an upload."""
    prefix = _UPLOAD_PREFIX.match(file)
    return [file, file[prefix.end() :]] if prefix else [file]


def clean_file(text: str) -> str:
    return spelled(clean(text, "file name"))


def base(file: str) -> str:
    """What every spelling of a file's name has in common."""
    return file.rpartition("/")[2].casefold()


def closest[T](wanted: str, candidates: Iterable[tuple[str, T]]) -> set[T]:
    """The values whose file is `wanted`; failing that, is it but for case and leading folders."""
    exact, loose = set(), set()
    for file, value in candidates:
        shorter, longer = sorted((f"/{file}".casefold(), f"/{wanted}".casefold()), key=len)
        if file == wanted:
            exact.add(value)
        elif longer.endswith(shorter):
            loose.add(value)
    return exact or loose


def draw(*words: str | None) -> float:
    """A number in [0, 1) that looks random and never changes."""
    digest = hashlib.sha256("\n".join(map(str, words)).encode()).digest()
    return int.from_bytes(digest[:8]) / 2**64
