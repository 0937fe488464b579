"""The sheets of an xlsx file, as the text that their cells stand for."""

import io
import re
import warnings
from typing import Any

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.archives import check_zip

_MAX_ROWS, _MAX_COLUMNS, _MAX_CELLS = 2**20, 256, 10_000_000
_EXACT_BELOW = 10**15  # Excel keeps 15 digits of a number
_UNCOMPUTED = "#VALUE!"


def grids(name: str, data: bytes) -> list[list[list[str]]]:
    check_zip(name, data)
    try:
        sheets, formulas = _read(data, computed=False)
        if formulas:
            values, _ = _read(data, computed=True)
            for sheet, row, place in formulas:
                found = values[sheet][row][place]
                sheets[sheet][row][place] = _UNCOMPUTED if found is None else found
    except Exception as error:  # openpyxl raises many unrelated types on damaged input
        raise InvalidInputError(
            f"{name} is not a workbook that can be read ({error}). Save it as xlsx or CSV."
        ) from error
    return [[[cell or "" for cell in row] for row in sheet] for sheet in sheets]


def _read(
    data: bytes, *, computed: bool
) -> tuple[list[list[list[str | None]]], list[tuple[int, int, int]]]:
    """Each sheet's rows, and where the formulas are."""
    from openpyxl import load_workbook  # which takes a fifth of a second

    sheets: list[list[list[str | None]]] = []
    formulas, cells = [], 0
    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it leaves out
        for sheet in load_workbook(io.BytesIO(data), read_only=True, data_only=computed).worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            sheets.append([])
            for number, whole_row in enumerate(sheet.iter_rows()):
                row, cells = whole_row[:_MAX_COLUMNS], cells + len(whole_row)
                if number >= _MAX_ROWS or cells > _MAX_CELLS:
                    raise ValueError(f"it has over {_MAX_CELLS:,} cells, or too many rows")
                sheets[-1].append([_text(cell) for cell in row])
                formulas += [
                    (len(sheets) - 1, number, n) for n, c in enumerate(row) if c.data_type == "f"
                ]
    return sheets, formulas


def _text(cell: Any) -> str | None:
    value = cell.value
    if value is None:
        return "" if cell.data_type == "str" else None  # a formula that came to empty text
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        if abs(value) >= _EXACT_BELOW:
            return f"{value:.5E}"
        # A format such as 000 is how a spreadsheet shows leading zeros.
        width = len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 1
        return f"{int(value):0{width}}"
    return str(value)
