"""Folders whose names, or whose files' names, say who and which camera a crop shows."""

import re
from collections import Counter
from collections.abc import Sequence

from spred_reid.formats.files import suffix
from spred_reid.formats.records import Entry, File, Source, Split, refusal
from spred_reid.formats.sheets.cells import unless_placeholder

_MARKET: dict[str, Split] = {
    **dict.fromkeys(["bounding_box_train", "image_train"], "train"),
    **dict.fromkeys(["query", "image_query"], "query"),
    **dict.fromkeys(["bounding_box_test", "image_test"], "gallery"),
}
_MSMT17: dict[str, Split] = {
    "list_train.txt": "train",
    "list_val.txt": "train",
    "list_query.txt": "query",
    "list_gallery.txt": "gallery",
}
_MARKET_NAME = re.compile(r"(?P<person>-?[0-9]{1,20})_c(?P<camera>[0-9]{1,20})", re.IGNORECASE)
_MSMT17_NAME = re.compile(r"(?P<person>[0-9]{1,20})_[0-9]+_(?P<camera>[0-9]{1,20})_")
_JUNK, _DISTRACTOR = -1, 0
_NOT_PICTURES = {"txt", "xml", "mat", "md"}
_LIST_BYTES = 32 * 2**20


def by_folder(files: Sequence[File], field: str, *, packed: bool) -> Source:
    """The first folder of each path names a `camera` or an `identity`, and all name a `track`."""
    tops = {file.name.partition("/")[0] for file in files}
    nested = len(tops) == 1 and all(file.name.count("/") > 1 for file in files)
    loose = refusal(f"It is in no folder, so it has no {field}. Move it into one.")
    entries = []
    for file in files:
        *inside, _ = file.name.split("/")[packed and nested :]
        if not inside:
            entries.append(Entry(file.name, loose))
        elif field == "track":
            track = unless_placeholder(inside[-1]) and "/".join(inside)
            entries.append(Entry(file.name, file.read, track=track))
        elif field == "camera":
            entries.append(Entry(file.name, file.read, inside[0]))
        else:
            entries.append(Entry(file.name, file.read, identity=unless_placeholder(inside[0])))
    source = Source.of(entries, f"a folder for each {field}")
    people = {entry.identity for entry in entries} - {None}
    folders = {entry.file.rpartition("/")[0] for entry in entries if entry.identity}
    if len(people) == 1 < len(folders):
        source.warnings.append(
            f"The first folder names the identity, so the crops of {len(folders)} folders are all "
            f"{people.pop()!r}. If each is a tracker's track, use the layout tracks. If each is a "
            "person, give the folder that holds them."
        )
    return source


def is_market(files: Sequence[File]) -> bool:
    return any(_folder(file) in _MARKET.keys() - {"query"} for file in files)


def is_msmt17(files: Sequence[File]) -> bool:
    return any(_base(file) in _MSMT17 for file in files)


def market(files: Sequence[File], only: Split | None, distractor: str | None = None) -> Source:
    """Market-1501, DukeMTMC-reID and VeRi, or any files named like theirs."""
    has_splits, entries, left_out = is_market(files), [], Counter[str]()
    for file in files:
        split, parts = _MARKET.get(_folder(file)), _MARKET_NAME.match(_base(file))
        if suffix(file.name) in _NOT_PICTURES or (has_splits and not split):
            left_out["not pictures of a split"] += 1
        elif only and has_splits and split != only:
            left_out["in another split"] += 1
        elif not parts:
            reason = "Its name does not begin with a person and a camera, like 0002_c1. Rename it."
            entries.append(Entry(file.name, refusal(reason)))
        elif (person := int(parts["person"])) == _JUNK:
            left_out["junk"] += 1
        else:
            identity = distractor if person == _DISTRACTOR else f"{person:04}"
            entries.append(
                Entry(file.name, file.read, str(int(parts["camera"])), identity=identity)
            )
    return Source("Market-1501 layout", entries, len(entries), left_out, names_people=True)


def msmt17(files: Sequence[File], only: Split | None) -> Source:
    """Its lists say which split a file is in. Its people are numbered from 0 again for testing."""
    splits = {
        (split == "train", words[0].decode(errors="replace").rpartition("/")[2].lower()): split
        for file in files
        if (split := _MSMT17.get(_base(file)))
        for words in map(bytes.split, file.whole(_LIST_BYTES).splitlines())
        if words
    }
    entries, left_out = [], Counter[str]()
    for file in files:
        training = "train" in "".join(file.name.lower().split("/")[-3:-2])
        split, parts = splits.get((training, _base(file))), _MSMT17_NAME.match(_base(file))
        if not split or not parts:
            left_out["not pictures of a split"] += 1
        elif only and split != only:
            left_out["in another split"] += 1
        else:
            identity = f"{'train' if training else 'test'}-{int(parts['person']):04}"
            entries.append(
                Entry(file.name, file.read, str(int(parts["camera"])), identity=identity)
            )
    return Source("MSMT17 layout", entries, len(entries), left_out, names_people=True)


def _base(file: File) -> str:
    return file.name.rpartition("/")[2].lower()


def _folder(file: File) -> str:
    return "".join(file.name.lower().split("/")[-2:-1])
