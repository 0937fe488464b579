"""What readers are given, and what they give."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, fields
from typing import IO, Literal, NamedTuple, Self

from spred_reid.common.errors import InvalidInputError

Layout = Literal["auto", "plain", "cameras", "identities", "tracks", "market"]
Split = Literal["train", "query", "gallery"]
DateOrder = Literal["dmy", "mdy"]
PER_TRACK = 6

Reader = Callable[[int], bytes]
"""Gives up to that many of a file's first bytes, or raises InvalidInputError."""


@dataclass(frozen=True, slots=True, eq=False)
class File:
    """On disk, in an archive or uploaded. Its name has forward slashes."""

    name: str
    read: Reader
    open: Callable[[], IO[bytes]] | None = None
    """For one that may be too large to read whole. An archive's members have none."""

    def whole(self, limit: int) -> bytes:
        if len(data := self.read(limit + 1)) > limit:
            raise InvalidInputError(f"{self.name} is over {limit // 2**20} MiB. Split it.")
        return data


@dataclass(frozen=True)
class Reading:
    """What the user says of their files. docs/formats.md describes each."""

    layout: Layout = "auto"
    split: Split | None = None
    per_track: int = PER_TRACK
    fps: float | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    identity_field: str | None = None
    first_frame: int | None = None

    def __post_init__(self) -> None:
        try:
            b"ab".decode(self.encoding or "ascii", "replace")
        except (LookupError, ValueError) as error:
            raise InvalidInputError(
                f"{self.encoding!r} is not an encoding. Name one such as cp1251 or shift_jis."
            ) from error

    def refuse_all_but(self, what: str, *used: str) -> None:
        """Raise if something was said that the reader of `what` would ignore."""
        for option in fields(self):
            if option.name not in used and getattr(self, option.name) != option.default:
                raise InvalidInputError(
                    f"The option {option.name} (--{option.name.replace('_', '-')}) does not apply "
                    f"to {what}. Leave it out, or check that these are the files that you meant."
                )


@dataclass(frozen=True, slots=True)
class Entry:
    """One crop, and what was said of it. Nothing is checked yet."""

    file: str
    read: Reader
    camera: str | None = None
    captured_at: str | None = None
    track: str | None = None
    identity: str | None = None
    seconds_in: float | None = None
    """How long after the start of its recording it was captured."""
    recording: str | None = None
    """A digest of the pictures and boxes that it was cut from."""


@dataclass(frozen=True)
class Source:
    """Entries to go through once, in order, reading each before taking the next."""

    format: str
    entries: Iterable[Entry]
    count: int
    left_out: Counter[str] = field(default_factory=Counter)
    """How many things were passed over, and why. It is complete once the entries are."""
    site: str | None = None
    """For a source whose cameras and people must not mix with others'."""
    names_people: bool = False
    warnings: list[str] = field(default_factory=list)
    """What may have been misread. It too is complete once the entries are."""

    @classmethod
    def of(cls, entries: Collection[Entry], format: str = "images") -> Self:
        return cls(format, entries, len(entries), names_people=any(e.identity for e in entries))


class Row(NamedTuple):
    number: int
    """As a spreadsheet shows it: the file's first row is 1."""
    cells: dict[str, str]
    """By column; empty cells are left out."""
    fault: str | None = None
    """Why the row cannot be trusted, if it cannot."""


def refusal(reason: str) -> Reader:
    def read(_limit: int) -> bytes:
        raise InvalidInputError(reason)

    return read
