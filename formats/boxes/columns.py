"""Which column of a table of boxes holds what: by its header's names, or else by MOT's order."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes.regions import FORMATS
from spred_reid.formats.boxes.tables import Table

# Of a column's names the earlier wins, since MOT's header has `x` as well as `bb_left`.
_NAMES = {
    "frame": "frame frameid framenumber framenum frameno frameindex frameidx",
    "id": "trackid trackerid track tracklet objectid objid targetid id personid pid",
    "left": "bbleft bboxleft left xmin x1 xtl tlx bboxx x",
    "top": "bbtop bboxtop top ymin y1 ytl tly bboxy y",
    "right": "bbright bboxright right xmax x2 xbr brx",
    "bottom": "bbbottom bboxbottom bottom ymax y2 ybr bry",
    "centre_x": "xcenter xcentre centerx centrex cx xc",
    "centre_y": "ycenter ycentre centery centrey cy yc",
    "width": "bbwidth bboxwidth bboxw w width",
    "height": "bbheight bboxheight bboxh h height",
    "score": "conf confidence score notignored",
    "class": "classname label classid class cls category categoryid",
    "visibility": "visibility vis",
    "recording": "video videoname videoid sequence seq camera cameraid cam",
}
SHAPES = (
    ("left", "top", "right", "bottom"),
    ("centre_x", "centre_y", "width", "height"),
    ("left", "top", "width", "height"),
)
_MOT = ("frame", "id", "left", "top", "width", "height", "score", "class", "visibility")
_UNNAMED = len(_MOT) - 2  # In MOT15's ten columns, the last three are world coordinates.


@dataclass(frozen=True)
class Columns:
    places: dict[str, int]
    header: Sequence[str] = ()

    @property
    def shape(self) -> tuple[str, ...]:
        """The four columns that give a box, or none."""
        return next((shape for shape in SHAPES if self.places.keys() >= set(shape)), ())

    @property
    def counts_from_zero(self) -> bool:
        """Whether the header calls the frame's number an index."""
        title = _word(self.header[self.places["frame"]]) if self.header else ""
        return title.endswith(("index", "idx"))

    def cells(self, row: Sequence[str]) -> dict[str, str]:
        """Return a row's cells by what they hold. Raise ValueError if they may have slipped."""
        width = _width(row)
        if self.header and not width <= _width(self.header) <= len(row):
            raise ValueError(f"it has {width} cells, and the header has {_width(self.header)}")
        places = self.places
        if not self.header and width - places["frame"] > len(_MOT):
            places = {name: places[name] for name in _MOT[:_UNNAMED]}
        return {name: row[at] if at < len(row) else "" for name, at in places.items()}


def find(name: str, table: Table) -> Columns:
    for header in table.headers:
        columns = _named(name, header)
        if "frame" in columns.places and columns.shape:
            return columns
    if table.headers:
        raise InvalidInputError(
            f"The header of {name}, {', '.join(filter(None, table.headers[-1]))[:200]!r}, does "
            f"not name a frame and a box. Rename its columns, or convert it. {FORMATS}"
        )
    return Columns({column: at for at, column in enumerate(_MOT, start=table.indent)})


def _named(name: str, header: Sequence[str]) -> Columns:
    words = list(map(_word, header))
    if "0" in words:  # pandas numbers the columns that have no names.
        numbered = _MOT if str(len(_MOT)) not in words else _MOT[:_UNNAMED]
        return Columns({c: words.index(str(n)) for n, c in enumerate(numbered) if str(n) in words})
    places = {}
    for column, titles in _NAMES.items():
        if title := next((title for title in titles.split() if title in words), None):
            if words.count(title) > 1:
                raise InvalidInputError(f"{name} has two columns called {title}. Remove one.")
            places[column] = words.index(title)
    return Columns(places, header)


def _word(title: str) -> str:
    """Return a title without its case, its punctuation or a unit in brackets."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", title.casefold())


def _width(row: Sequence[str]) -> int:
    return max((at for at, cell in enumerate(row, start=1) if cell), default=0)
