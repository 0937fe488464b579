"""What a sheet's columns are called, and what spreadsheets do to its cells."""

import re
from collections.abc import Iterable

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.records import DateOrder

NAMING = ("batch", "camera", "track", "identity")
"""The columns that hold ids."""
PLACEHOLDERS = frozenset(
    {"-1", "-1.0", "-1,0", "None", "none", "NaN", "nan", "n/a", "N/A", "NA", "<NA>", "null", "NULL"}
)
"""What trackers and data tools write for no track or no identity. Case counts: Nan is a name."""
_OPTIONAL = ("track", "identity")
_SYNONYMS = {
    "file": "filename filepath path image imagefile imagename imagepath img photo crop",
    "camera": "cam camid cameraid cameraname",
    "identity": "identityid person personid pid who",
    "track": "trackid tracklet trackletid",
    "captured_at": "capturedat capturetime time timestamp datetime",
}
_COLUMNS = {word: column for column, words in _SYNONYMS.items() for word in words.split()}

_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_MANGLED = re.compile(
    rf"\d([.,]\d+)?E\+\d\d|#(N/A|NULL!|DIV/0!|VALUE!|REF!|NAME\?|NUM!|#+)|\d\d?-{_MONTH}|{_MONTH}-\d\d"
    r"|\d{4}-\d\d-\d\d 00:00:00"
)
_WHOLE_FLOAT = re.compile(r"\d+[.,]0")
_QUOTED_FORMULA = re.compile(r'="(.*)"')
_PLACEHOLDER = "|".join(map(re.escape, PLACEHOLDERS))
_GUARDED = re.compile(
    rf"'*([=+\-@].*|{_MANGLED.pattern}|{_WHOLE_FLOAT.pattern}|{_PLACEHOLDER})", re.DOTALL
)
_DATE = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(?!\d)(.*)", re.DOTALL)


def column(title: str) -> str:
    word = re.sub(r"[\s_-]", "", title.casefold())
    return _COLUMNS.get(word, word)


def unless_placeholder(text: str | None) -> str | None:
    """Return a track's or an identity's name, or None if it stands for there being none."""
    return None if text is None or text.strip() in PLACEHOLDERS else text


def guard(value: str) -> str:
    """So that it neither runs as a formula nor looks mangled when it is read back."""
    return f"'{value}" if _GUARDED.fullmatch(value) else value


class Habits:
    """What only a whole column shows: the order of day and month, and ids turned into floats."""

    def __init__(self, rows: Iterable[dict[str, str]], date_order: DateOrder | None) -> None:
        self.rows, self._floats, self._stated = 0, set(NAMING), date_order
        orders = set()
        for cells in rows:
            self.rows += 1
            said = ((c, unless_placeholder(cells.get(c))) for c in self._floats)
            self._floats -= {c for c, value in said if value and not _WHOLE_FLOAT.fullmatch(value)}
            if (date := _DATE.fullmatch(cells.get("captured_at", ""))) and len(date[4]) == 4:
                orders |= {order for order, day in (("dmy", 1), ("mdy", 3)) if int(date[day]) > 12}
        self._order = date_order or (orders.pop() if len(orders) == 1 else None)

    def restore(self, name: str, value: str) -> str:
        """What was meant by a cell of that column."""
        if name == "file" and value[0] not in "'=#":
            return value
        if value[0] == "'" and _GUARDED.fullmatch(value):
            return value[1:]
        if value in PLACEHOLDERS:
            return "" if name in _OPTIONAL else value
        if quoted := _QUOTED_FORMULA.fullmatch(value):
            return quoted[1]
        if _MANGLED.fullmatch(value) and not (name == "captured_at" and ":" in value):
            raise InvalidInputError(
                f"A spreadsheet seems to have turned the {name} into {value}. "
                f"Format the column as text and enter it again, or if it is right write '{value}."
            )
        if name in self._floats:
            return value[:-2]
        date = name == "captured_at" and self._order and _DATE.fullmatch(value)
        if date and (len(date[4]) == 4 or self._stated):
            day, month = (date[1], date[3]) if self._order == "dmy" else (date[3], date[1])
            return f"{('20' + date[4])[-4:]}-{month:0>2}-{day:0>2}{date[5]}"
        return value
