"""Research data sets: training, query and gallery crops whose people are all known."""

from dataclasses import dataclass, replace
from pathlib import Path

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats import files, folders
from spred_reid.formats.records import Entry, Split
from spred_reid.formats.sheets import manifests
from spred_reid.formats.sheets.sheets import Sheet


@dataclass(frozen=True)
class Dataset:
    """Either train.csv, query.csv and gallery.csv, or laid out like Market-1501 or MSMT17."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def part(self, part: Split, variant: str | None = None) -> list[Entry]:
        """Read PART.csv, or PART-VARIANT.csv. Training identities may stand in labels-all.csv."""
        manifest = self.folder / (f"{part}-{variant}.csv" if variant else f"{part}.csv")
        if variant and not manifest.is_file():
            raise InvalidInputError(f"{self.folder} has no {manifest.name}. Check the name.")
        if manifest.is_file() and part != "train":
            return list(manifests.on_this_machine(manifest, ["camera", "identity"]).entries)
        if manifest.is_file():
            known = self.labels("all") if (self.folder / "labels-all.csv").exists() else {}
            entries = manifests.on_this_machine(manifest, ["camera"]).entries
            return [replace(e, identity=e.identity or known.get(e.file)) for e in entries]
        found = [file for file in files.walk(self.folder) if not files.is_clutter(file.name)]
        if folders.is_msmt17(found):
            return list(folders.msmt17(found, part).entries)
        # In the gallery, distractors are someone whom no query shows.
        named = list(folders.market(found, part, distractor="0000").entries)
        if not folders.is_market(found) or not named:
            raise InvalidInputError(
                f"{self.folder} has neither {manifest.name} nor a folder of {part} crops. "
                "Give a data set's own folder."
            )
        for entry in (entry for entry in named if not entry.identity):
            raise InvalidInputError(
                f"{entry.file} does not begin with a person and a camera, like 0002_c1. Rename it."
            )
        return named

    def labels(self, name: str) -> dict[str, str]:
        """The identity of each file in labels-NAME.csv."""
        path, found = self.folder / f"labels-{name}.csv", {}
        for number, cells, fault in Sheet(files.on_disk(path), ["file", "identity"]):
            if fault or "file" not in cells:
                raise InvalidInputError(f"{path}, row {number}: {fault or 'Give the file.'}")
            if "identity" in cells:
                found[cells["file"]] = cells["identity"]
        return found
