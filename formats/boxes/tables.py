"""The rows and numbers of a table of boxes, however a tracker or a spreadsheet wrote them."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes.regions import FORMATS, number
from spred_reid.formats.sheets import workbooks
from spred_reid.formats.sheets.sheets import decode

_SEPARATORS = "\t;|, "
_SAMPLE = 200  # rows
_FEWEST = 5  # cells in a row of boxes: a frame and four coordinates
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")

Grid = Callable[[], Iterator[list[str]]]


class Table:
    """Its rows begin with the first that holds numbers. Titles and a header may stand above."""

    def __init__(self, name: str, data: bytes, encoding: str | None) -> None:
        grids = _grids(name, data, encoding)
        self._grid = max(grids, key=lambda grid: sum(map(_holds_numbers, islice(grid(), _SAMPLE))))
        sample = list(islice(self._grid(), _SAMPLE))
        start = next((at for at, row in enumerate(sample) if _holds_numbers(row)), None)
        if start is None:
            raise InvalidInputError(f"{name} is not a table of boxes. {FORMATS}")
        titles = [cell for cell in sample[start] if cell]
        self._start = start + (titles == list(map(str, range(len(titles)))))  # pandas' own header
        self.above = [row for row in sample[: self._start] if any(row)]
        self.headers = [row for row in self.above if sum(map(bool, row)) >= _FEWEST]
        """The rows above that are wide enough to name the columns."""
        self.indent = next(at for at, cell in enumerate(sample[start]) if cell)
        """How many empty columns come first."""
        self._decimal_mark = _decimal_mark(sample[start:])

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Give each row that is not empty, with its number as a spreadsheet shows it."""
        rows = islice(enumerate(self._grid(), start=1), self._start, None)
        return ((row, cells) for row, cells in rows if any(cells))

    def number(self, cell: str, what: str) -> float:
        """Read either decimal mark, but raise ValueError where it may separate thousands."""
        if _THOUSANDS.fullmatch(cell) and cell[-4] != self._decimal_mark:
            raise ValueError(f"its {what}, {cell}, may be thousands or a fraction")
        try:
            return number(cell.replace(",", "."))
        except ValueError:
            raise ValueError(f"its {what}, {cell[:40]!r}, is not a plain number") from None


def _decimal_mark(rows: Sequence[Sequence[str]]) -> str | None:
    """Judge by the numbers that leave no doubt, or else by a mark that most coordinates have."""
    numbers = [cell for row in rows for cell in row if _NUMBER.fullmatch(cell)]
    sure, every = "".join(n for n in numbers if not _THOUSANDS.fullmatch(n)), "".join(numbers)
    if "." in sure or "," in sure:
        return max(".,", key=sure.count)
    return next((mark for mark in ".," if every.count(mark) >= 3 * len(rows)), None)


def _grids(name: str, data: bytes, encoding: str | None) -> list[Grid]:
    if data.startswith(b"PK\x03\x04"):
        sheets = [_padded(sheet) for sheet in workbooks.grids(name, data)]
        sheets = [sheet for sheet in sheets if any(map(_holds_numbers, sheet))]
        if len(sheets) != 1:
            raise InvalidInputError(f"{name} has {len(sheets)} sheets of numbers. Give it one.")
        return [sheets[0].__iter__]
    lines = decode(data, encoding).splitlines()
    return [partial(_split, lines, separator) for separator in _SEPARATORS]


def _padded(sheet: list[list[str]]) -> list[list[str]]:
    width = max(map(len, sheet), default=0)
    return [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in sheet]


def _split(lines: Sequence[str], separator: str) -> Iterator[list[str]]:
    """Each line is read by itself, so that a stray quote spoils no other."""
    for line in lines:
        text = line.lstrip("# ") if line.startswith("#") and not _is_commented_out(line) else line
        text = " ".join(text.split()) if separator == " " else text
        try:
            (cells,) = csv.reader([text], delimiter=separator, skipinitialspace=True)
        except csv.Error:
            cells = [text]
        yield [cell.strip() for cell in cells]


def _is_commented_out(line: str) -> bool:
    """NumPy marks its header as a comment, which is to be read. A row of numbers is not."""
    return bool(_NUMBER.match(line.lstrip("# ")))


def _holds_numbers(row: Sequence[str]) -> bool:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in row) >= _FEWEST
