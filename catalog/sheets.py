"""CSV files, as spreadsheets save them and as they can safely open them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from bs4 import UnicodeDammit

from spred_reid.catalog.errors import InvalidInputError

MAX_BYTES = 256 * 2**20
_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf-8", "cp1252"]  # tried in order, unless a byte order mark names one
_HEADER_WITHIN = 30  # rows
_FORMULA = re.compile(r"'*[=+\-@]")
_SYNONYMS = {
    "filename": "file",
    "file_name": "file",
    "path": "file",
    "image": "file",
    "camera_id": "camera",
    "person": "identity",
    "person_id": "identity",
    "track_id": "track",
    "time": "captured_at",
    "timestamp": "captured_at",
}


class Row(NamedTuple):
    number: int
    """As a spreadsheet shows it: the file's first row is 1."""
    cells: dict[str, str]
    """By column; empty cells are left out."""
    fault: str | None
    """Why the row cannot be trusted, if it cannot."""


def read_sheet(
    data: bytes, name: str, required: Collection[str], optional: Collection[str] = ()
) -> list[Row]:
    """The rows below the header, which is the first row to name every required column."""
    if len(data) > MAX_BYTES:
        raise InvalidInputError(f"{name} is over {MAX_BYTES // 2**20} MiB. Split it.")
    text = UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or ""
    header, records = _find_header(text, name, required)
    wanted = {*required, *optional}
    if repeated := sorted(column for column in wanted if header.count(column) > 1):
        raise InvalidInputError(f"{name} has two columns for {repeated[0]}. Remove one.")
    rows = []
    try:
        for number, record in records:
            values = [_unguard(value.strip()) for value in record]
            if not any(values) or list(map(_column, record)) == header:
                continue
            cells = {c: v for c, v in zip(header, values, strict=False) if v and c in wanted}
            fault = "The row has more cells than the header. Quote a cell that holds the separator."
            rows.append(Row(number, cells, fault if any(values[len(header) :]) else None))
    except csv.Error as error:
        after = f"row {rows[-1].number}" if rows else "the header"
        raise InvalidInputError(
            f"{name} is broken after {after}: {error}. Mend its quotes."
        ) from error
    return rows


def write_sheet(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Blocks of CSV in which no cell can run as a formula, and which `read_sheet` reads back."""
    remaining = chain([header], rows)
    while block := list(islice(remaining, 1000)):
        text = io.StringIO()
        csv.writer(text).writerows(
            [_guard("" if value is None else str(value)) for value in row] for row in block
        )
        yield text.getvalue()


def _find_header(
    text: str, name: str, required: Collection[str]
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    found = []
    for separator in _SEPARATORS:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        records = enumerate(reader, start=1)
        try:
            for _, record in islice(records, _HEADER_WITHIN):
                if set(required) <= set(header := [_column(cell) for cell in record]):
                    found.append((header, records))
                    break
        except csv.Error:
            continue  # its quotes belong to another separator
    if not found:
        raise InvalidInputError(
            f"{name} has no header row with the columns {', '.join(required)}. "
            "Add one, and save it as CSV."
        )
    return max(found, key=lambda candidate: len(candidate[0]))


def _column(cell: str) -> str:
    column = "_".join(cell.casefold().replace("-", " ").split())
    return _SYNONYMS.get(column, column)


def _guard(value: str) -> str:
    return f"'{value}" if _FORMULA.match(value) else value


def _unguard(value: str) -> str:
    return value.removeprefix("'") if _FORMULA.match(value) else value
