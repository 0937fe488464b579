"""One picture of some of the crops that a dry run read, since some mistakes can only be seen."""

import io
from statistics import median_low
from typing import NamedTuple

from PIL import Image, ImageDraw

from spred_reid.indexer import images

_MOST, _ACROSS = 96, 12
_TILE = (96, 160)
_MARGIN, _CAPTION = 4, 40


class _Tile(NamedTuple):
    caption: tuple[str, ...]
    size: tuple[int, int]
    thumbnail: Image.Image


class ContactSheet:
    """It keeps crops at even steps through the input, however long that turns out to be."""

    def __init__(self) -> None:
        self._tiles: list[_Tile] = []
        self._seen, self._step = 0, 1

    def add(self, data: bytes, *, identity: str | None, track: str | None) -> None:
        if len(self._tiles) == _MOST and self._seen % self._step == 0:
            self._tiles, self._step = self._tiles[::2], 2 * self._step
        if self._seen % self._step == 0:
            with images.decoded(data) as image:
                size = image.size
                image.thumbnail(_TILE)
                caption = (identity or "", f"track {track}" if track else "")
                self._tiles.append(_Tile(caption, size, image.copy()))
        self._seen += 1

    @property
    def typical_size(self) -> tuple[int, int] | None:
        if not self._tiles:
            return None
        widths, heights = zip(*(tile.size for tile in self._tiles), strict=True)
        return median_low(widths), median_low(heights)

    def jpeg(self) -> bytes:
        """Each person's and each track's crops stand together, so that a stranger stands out."""
        width, height = _TILE[0] + 2 * _MARGIN, _TILE[1] + _CAPTION + 2 * _MARGIN
        count = max(len(self._tiles), 1)
        sheet = Image.new(
            "RGB", (width * min(count, _ACROSS), height * -(-count // _ACROSS)), "white"
        )
        for place, tile in enumerate(sorted(self._tiles, key=lambda tile: tile.caption)):
            cell = Image.new("RGB", (width, height), "white")
            cell.paste(tile.thumbnail, (_MARGIN, _MARGIN + _TILE[1] - tile.thumbnail.height))
            lines = ["{} x {}".format(*tile.size), *filter(None, tile.caption)]
            ImageDraw.Draw(cell).text((_MARGIN, _TILE[1] + 2 * _MARGIN), "\n".join(lines), "black")
            sheet.paste(cell, (place % _ACROSS * width, place // _ACROSS * height))
        sheet.save(data := io.BytesIO(), "JPEG", quality=90)
        return data.getvalue()
