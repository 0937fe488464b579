"""Research data sets: folders of training, query and gallery crops whose people are all known."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from spred_reid.catalog import sheets, sources
from spred_reid.catalog.errors import InvalidInputError
from spred_reid.catalog.sources import Entry

_MARKET_FOLDERS = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
_MARKET_NAME = re.compile(r"(?P<person>-?[0-9]+)_c(?P<camera>[0-9]+)", re.IGNORECASE)
_JUNK = -1


@dataclass(frozen=True)
class Dataset:
    """Either train.csv, query.csv and gallery.csv, or Market-1501's three folders."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def part(self, part: str) -> list[Entry]:
        """`train`, `query` or `gallery`. Training identities may stand in labels-all.csv."""
        manifest, images = self.folder / f"{part}.csv", self.folder / _MARKET_FOLDERS[part]
        if manifest.is_file() and part != "train":
            return sources.from_manifest(manifest, ["camera", "identity"])
        if manifest.is_file():
            known = self.labels("all") if (self.folder / "labels-all.csv").exists() else {}
            entries = sources.from_manifest(manifest, ["camera"])
            return [replace(e, identity=e.identity or known.get(e.file)) for e in entries]
        if images.is_dir():
            return [named for entry in sources.from_path(images) if (named := _read_name(entry))]
        raise InvalidInputError(
            f"{self.folder} has neither {manifest.name} nor a folder {images.name}. "
            "Give a data set's own folder."
        )

    def labels(self, name: str) -> dict[str, str]:
        """The identity of each file in labels-NAME.csv."""
        path = self.folder / f"labels-{name}.csv"
        data = sources.read_file(path, sheets.MAX_BYTES + 1)
        found = {}
        for number, cells, fault in sheets.read_sheet(data, path.name, ["file", "identity"], []):
            if fault or "file" not in cells:
                raise InvalidInputError(f"{path}, row {number}: {fault or 'Give the file.'}")
            if "identity" in cells:
                found[cells["file"]] = cells["identity"]
        return found


def _read_name(entry: Entry) -> Entry | None:
    """With its person and camera; None for junk."""
    parts = _MARKET_NAME.match(Path(entry.file).name)
    if not parts:
        raise InvalidInputError(
            f"{entry.file} does not begin with a person and a camera, like 0002_c1. Rename it."
        )
    person, camera = int(parts["person"]), int(parts["camera"])
    return None if person == _JUNK else replace(entry, identity=f"{person:04}", camera=str(camera))
