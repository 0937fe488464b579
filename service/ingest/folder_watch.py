"""Take in the files that cameras drop into a folder. They are left where they are."""

import os
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from pathlib import Path

from spred_reid.catalog.batches import DEFAULT_SITE
from spred_reid.common.errors import InvalidInputError
from spred_reid.formats import files, folders
from spred_reid.formats.records import Entry, File, Layout, Source
from spred_reid.service.ingest.batch_writer import Defaults
from spred_reid.service.ingest.ingest import Ingested, ingest
from spred_reid.service.installation import Installation

_UNFINISHED = {"tmp", "temp", "part", "partial", "filepart", "crdownload"}

Version = tuple[int, int]
"""A file's size, and when it last changed, in nanoseconds."""


class Watcher:
    """A file is taken once two looks have found it alike, and again whenever it changes.

    One that a stalled camera left cut short is rejected, and goes in when it is whole. The time
    of a file's last change is its capture time, and each day's crops make a batch.
    """

    def __init__(
        self, installation: Installation, folder: Path, defaults: Defaults, layout: Layout
    ) -> None:
        if not folder.is_dir() or layout not in {"auto", "plain", "cameras"}:
            raise InvalidInputError("Only a folder can be watched, plain or of cameras. Give one.")
        self._installation, self._folder, self._defaults = installation, folder, defaults
        self._layout = layout
        self._zone = installation.settings.zone_of(defaults.site or DEFAULT_SITE)
        self._seen: dict[str, Version] = {}
        self._taken: dict[str, Version] = {}

    def look(self) -> Iterator[Ingested]:
        found = {
            file: version for file in files.walk(self._folder) if (version := self._version(file))
        }
        ready = [
            file
            for file, version in found.items()
            if self._seen.get(file.name) == version != self._taken.get(file.name)
        ]
        self._seen = {file.name: version for file, version in found.items()}
        self._taken = {name: version for name, version in self._taken.items() if name in self._seen}
        ready.sort(key=lambda file: found[file][1])
        for day, group in groupby(self._entries(ready), lambda entry: str(entry.captured_at)[:10]):
            entries, batch = list(group), f"{self._defaults.batch}-{day}"
            defaults = replace(self._defaults, batch=batch, unless_erased=True)
            result = ingest(self._installation, Source.of(entries), defaults)
            self._taken |= {entry.file: self._seen[entry.file] for entry in entries}
            yield result

    def forever(self) -> Iterator[Ingested]:
        while True:
            started = time.process_time()
            yield from self.look()
            spent = time.process_time() - started  # a full folder is slow to look through
            time.sleep(min(max(1, 3 * spent), 30))

    def _version(self, file: File) -> Version | None:
        if files.is_clutter(file.name) or files.suffix(file.name) in _UNFINISHED:
            return None
        try:
            status = os.stat(f"{self._folder}/{file.name}")  # noqa: PTH116 (a Path is slower)
        except FileNotFoundError:
            return None
        return (status.st_size, status.st_mtime_ns) if status.st_size else None

    def _entries(self, ready: list[File]) -> Iterator[Entry]:
        entries = [Entry(file.name, file.read) for file in ready]
        if self._layout == "cameras":
            entries = list(folders.by_folder(ready, "camera", packed=False).entries)
        for entry in entries:
            changed = datetime.fromtimestamp(self._seen[entry.file][1] / 1e9, self._zone)
            yield replace(entry, captured_at=changed.isoformat())
