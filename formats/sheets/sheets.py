"""Tables as people save them: CSV, TSV, xlsx and JSON Lines. And CSV that is safe to open."""

import codecs
import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.records import File, Reading, Row
from spred_reid.formats.sheets import workbooks
from spred_reid.formats.sheets.cells import Habits, column, guard

MAX_BYTES = 128 * 2**20
SUFFIXES = {"csv", "tsv", "txt", "xlsx", "xls", "jsonl", "ndjson"}
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # rows
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"

Grid = Callable[[], Iterable[Sequence[str]]]
"""Gives a table's rows, from the first, each time it is called."""


class Sheet:
    """The rows below the header, which is the first row to name every required column.

    It is read through once at the start, so that a broken file is refused before any is used.
    """

    def __init__(
        self,
        file: File,
        required: Collection[str],
        optional: Collection[str] = (),
        reading: Reading | None = None,
    ) -> None:
        reading = reading or Reading()
        self._name, self._required, self._wanted = file.name, required, {*required, *optional}
        self._rows = self._open(file.whole(MAX_BYTES), reading.encoding)
        self._habits = Habits((row.cells for row in self._rows()), reading.date_order)

    def __len__(self) -> int:
        return self._habits.rows

    def __iter__(self) -> Iterator[Row]:
        for number, cells, fault in self._rows():
            try:
                cells = {name: self._habits.restore(name, value) for name, value in cells.items()}
            except InvalidInputError as error:
                fault = str(error)
            yield Row(number, {name: value for name, value in cells.items() if value}, fault)

    def _open(self, data: bytes, encoding: str | None) -> Callable[[], Iterator[Row]]:
        if data.startswith(_OLD_EXCEL):
            raise InvalidInputError(
                f"{self._name} is an old or an encrypted Excel file. Save it as xlsx or CSV."
            )
        if data.startswith(b"PK\x03\x04"):
            headed = self._headed(grid.__iter__ for grid in workbooks.grids(self._name, data))
            if len(headed) > 1:
                raise InvalidInputError(f"{self._name} has several sheets that fit. Keep one.")
        else:
            text = decode(data, encoding).encode(errors="replace")
            if re.match(rb"\s*{", text):
                return partial(self._objects, text)
            headed = self._headed(partial(_separated, text, mark) for mark in _SEPARATORS)
        if not headed:
            raise InvalidInputError(
                f"{self._name} has no header row with the columns {', '.join(self._required)}. "
                "Add one, and save it as CSV or xlsx."
            )
        header, start, grid = max(headed, key=lambda found: len(found[0]))
        self._check_columns(header)
        return partial(self._below, header, start, grid)

    def _headed(self, grids: Iterable[Grid]) -> list[tuple[list[str], int, Grid]]:
        found = []
        for grid in grids:
            with suppress(csv.Error):  # its quotes belong to another separator
                for number, record in enumerate(islice(grid(), _HEADER_WITHIN), start=1):
                    if set(self._required) <= set(header := list(map(column, record))):
                        found.append((header, number, grid))
                        break
        return found

    def _check_columns(self, header: Sequence[str]) -> None:
        if repeated := sorted(name for name in self._wanted if header.count(name) > 1):
            raise InvalidInputError(f"{self._name} has two columns for {repeated[0]}. Remove one.")

    def _below(self, header: list[str], number: int, grid: Grid) -> Iterator[Row]:
        places = {name: place for place, name in enumerate(header) if name in self._wanted}
        too_long = "The row has more cells than the header. Quote a cell that holds the separator."
        try:
            for number, record in enumerate(islice(grid(), number, None), number + 1):  # noqa: B020
                values = [value.strip() for value in record]
                cells = {
                    c: values[at] for c, at in places.items() if at < len(values) and values[at]
                }
                if any(values) and not _repeats_header(cells):
                    yield Row(number, cells, too_long if any(values[len(header) :]) else None)
        except csv.Error as error:
            raise InvalidInputError(
                f"{self._name} is broken after row {number}: {error}. Mend its quotes."
            ) from error

    def _objects(self, text: bytes) -> Iterator[Row]:
        unseen = set(self._required)
        for number, line in enumerate(io.BytesIO(text), start=1):
            try:
                given = json.loads(line, parse_int=str, parse_float=str, parse_constant=str).items()
            except ValueError, AttributeError, RecursionError:
                if line.strip():
                    yield Row(number, {}, "The line is not one whole JSON object. Mend it.")
                continue
            found = [(name, value) for key, value in given if (name := column(key)) in self._wanted]
            self._check_columns([name for name, _ in found])
            unseen -= dict(found).keys()
            odd = [name for name, value in found if not isinstance(value, str | None)]
            cells = {name: v.strip() for name, v in found if isinstance(v, str) and v.strip()}
            yield Row(
                number, cells, f"The {odd[0]} is not text or a number. Mend it." if odd else None
            )
        if unseen:
            raise InvalidInputError(
                f"No line of {self._name} has {min(unseen)!r}. Give one JSON object on each line."
            )


def decode(data: bytes, encoding: str | None = None) -> str:
    """Read text in the encoding named, or else as Unicode, or else as Windows-1252."""
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode(encoding or json.detect_encoding(data)).removeprefix("\ufeff")
    except UnicodeError:
        return data.decode("cp1252", "replace")


def write_sheet(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Blocks of CSV in which no cell can run as a formula, and which `Sheet` reads back."""
    remaining = chain([header], rows)
    while block := list(islice(remaining, 1000)):
        text = io.StringIO()
        cells = ([guard("" if value is None else str(value)) for value in row] for row in block)
        csv.writer(text).writerows(cells)
        yield text.getvalue()


def _repeats_header(cells: dict[str, str]) -> bool:
    """As where two sheets were joined."""
    return bool(cells) and all(column(v) == c for c, v in cells.items())


def _separated(text: bytes, separator: str) -> Iterable[Sequence[str]]:
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
