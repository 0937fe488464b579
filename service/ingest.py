"""Take in crops. A bad file is rejected by name, the rest go in, and a retry is harmless."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import batches, cameras, crops, labels, names, packs
from spred_reid.catalog.batches import DEFAULT_SITE, Batch, Use
from spred_reid.catalog.crops import NewCrop
from spred_reid.catalog.errors import InvalidInputError
from spred_reid.catalog.readers.records import Entry, File, Source
from spred_reid.catalog.tables import now
from spred_reid.catalog.times import parse_time
from spred_reid.indexer import images
from spred_reid.service import pictures
from spred_reid.service.installation import Installation
from spred_reid.service.preview import Preview
from spred_reid.service.progress import Meter, Report, quiet

UNKNOWN_CAMERA = "unknown"
_PER_TRANSACTION = 2000


@dataclass(frozen=True)
class Defaults:
    """What holds for every entry that does not say otherwise."""

    batch: str | None = None
    site: str | None = None
    use: Use | None = None
    camera: str | None = None
    captured_at: str | None = None
    """For a recording, when it starts."""
    track: str | None = None


class RejectedFile(BaseModel):
    file: str
    reason: str


class Ingested(BaseModel):
    batch: str
    accepted: int = 0
    duplicates: int = 0
    rejected: list[RejectedFile] = []
    left_out: dict[str, int] = {}
    """How many things were passed over on purpose, and why."""
    crop_ids: list[int] = []
    """Of the accepted and the duplicates, in the order given."""
    understood: Preview | None = None
    """From a dry run, whose counts say what would happen."""


class _Arrival(NamedTuple):
    crop: NewCrop
    data: bytes
    identity: str | None


def batch_name_for(path: Path, site: str | None) -> str:
    """The same for the same source, so that running a command again continues its batch."""
    path = path.resolve()
    return "-".join(
        filter(None, [site, path.parent.name, path.name if path.is_dir() else path.stem])
    )


def ingest(
    installation: Installation,
    source: Source,
    defaults: Defaults,
    *,
    author: str,
    report: Report = quiet,
    dry_run: bool = False,
) -> Ingested:
    """Store crops and any identities given. `embedding.catch_up` makes them searchable."""
    if not source.count:
        why = "".join(f" Left out: {n} {reason}." for reason, n in source.left_out.items())
        raise InvalidInputError(f"There is nothing to ingest.{why} Give images, or a manifest.")
    intake = _Intake(installation, defaults, source.site)
    result = Ingested(batch=intake.name)
    if dry_run:
        result.understood = Preview(format=source.format, site=intake.site)
    meter = Meter(report, "Reading crops" if dry_run else "Storing crops", source.count)
    for arrivals in intake.read(source.entries, result.rejected):
        if result.understood:
            new = intake.rehearse(arrivals)
            result.understood.note((crop, identity) for crop, _, identity in arrivals)
        else:
            crop_ids, new = intake.store(arrivals, author)
            result.crop_ids += crop_ids
        result.accepted += new
        result.duplicates += len(arrivals) - new
        meter.advance(result.accepted + result.duplicates + len(result.rejected) - meter.done)
    meter.advance(meter.total - meter.done)
    result.left_out = dict(source.left_out)
    return result


def read_image(entry: Entry) -> bytes:
    """An entry's bytes, which are a whole image."""
    data = entry.read(images.MAX_BYTES + 1)
    try:
        images.check(data)
    except images.BadImageError as error:
        raise InvalidInputError(f"Cannot use {entry.file}: {error}.") from error
    return data


def read_frame(file: File) -> Image.Image:
    try:
        return images.decode(file.read(images.MAX_BYTES + 1))
    except images.BadImageError as error:
        raise InvalidInputError(f"Cannot use {file.name}: {error}.") from error


class _Intake:
    """Into one batch."""

    def __init__(self, installation: Installation, defaults: Defaults, site: str | None) -> None:
        self._installation, self._defaults = installation, defaults
        name = defaults.batch or f"upload-{now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        self.name = names.clean(name, "batch name")
        given = names.clean(defaults.site, "site") if defaults.site else None
        with installation.database.read() as connection:
            known = batches.find_alike(connection, self.name, given, defaults.use)
            self.site = known.site if known else given or names.clean(site or DEFAULT_SITE, "site")
            known_cameras = cameras.by_any_name(connection, self.site)
        self._barred = {camera.sends_as for camera in known_cameras.values() if camera.disabled}
        self._senders = {name: camera.sends_as for name, camera in known_cameras.items()}
        self._zone = installation.settings.zone_of(self.site)
        self._start = parse_time(defaults.captured_at, self._zone) if defaults.captured_at else None
        self._clean, self._rehearsed = lru_cache(4096)(names.clean), set[bytes]()

    def read(
        self, entries: Iterable[Entry], rejected: list[RejectedFile]
    ) -> Iterator[list[_Arrival]]:
        """A pack's worth at a time."""
        arrivals, size = [], 0
        for entry in entries:
            try:
                arrivals.append(self._arrival(entry))
                size += len(arrivals[-1].data)
            except InvalidInputError as error:
                rejected.append(RejectedFile(file=_printable(entry.file), reason=_printable(error)))
            if len(arrivals) == _PER_TRANSACTION or size >= packs.MAX_BYTES:
                yield arrivals
                arrivals, size = [], 0
        if arrivals:
            yield arrivals

    def rehearse(self, arrivals: Sequence[_Arrival]) -> int:
        """How many would be new."""
        before = len(self._rehearsed)
        self._rehearsed.update(self._unseen(arrivals))
        return len(self._rehearsed) - before

    def store(self, arrivals: Sequence[_Arrival], author: str) -> tuple[list[int], int]:
        """Each one's crop id, and how many were new."""
        installation, unseen = self._installation, self._unseen(arrivals)
        # The images go first, so that no row ever lacks its own.
        written = packs.write(installation.blobs, [arrival.data for arrival in unseen.values()])
        places = dict(zip(unseen, written, strict=True))
        with installation.database.write() as connection:
            batch = batches.find_or_add(connection, self.name, self.site, self._defaults.use)
            outcome = _register(connection, batch, arrivals, places, author)
            if spare := outcome is None or outcome[1] < len(places):
                packs.mark_stale(connection, {place.blob for place in written})
        if spare:  # another process stored or deleted some of them meanwhile
            pictures.sweep(installation)
        return outcome or self.store(arrivals, author)

    def _unseen(self, arrivals: Sequence[_Arrival]) -> dict[bytes, _Arrival]:
        """By fingerprint."""
        found = {arrival.crop.fingerprint: arrival for arrival in arrivals}
        with self._installation.database.read() as connection:
            seen = crops.with_fingerprints(connection, found.keys())
        return {key: arrival for key, arrival in found.items() if key not in seen}

    def _arrival(self, entry: Entry) -> _Arrival:
        defaults, data = self._defaults, read_image(entry)
        camera = self._clean(entry.camera or defaults.camera or UNKNOWN_CAMERA, "camera")
        sender = self._senders.setdefault(camera.casefold(), camera)
        if sender in self._barred:
            raise InvalidInputError(f"The camera {camera!r} is disabled. Have it enabled.")
        track = entry.track or defaults.track
        crop = NewCrop.of(
            names.clean_file(entry.file),
            hashlib.sha256(data).digest(),
            self.site,
            sender,
            self._time(entry),
            self._clean(track, "track") if track else None,
        )
        return _Arrival(
            crop, data, self._clean(entry.identity, "identity") if entry.identity else None
        )

    def _time(self, entry: Entry) -> datetime | None:
        if entry.captured_at:
            return parse_time(entry.captured_at, self._zone)
        try:
            return self._start and self._start + timedelta(seconds=entry.seconds_in or 0)
        except OverflowError as error:
            raise InvalidInputError("Its time is out of range. Check the frame rate.") from error


def _register(
    connection: Connection,
    batch: Batch,
    arrivals: Sequence[_Arrival],
    places: dict[bytes, packs.Place],
    author: str,
) -> tuple[list[int], int] | None:
    """None if one that was a duplicate has been deleted since, and so has no image."""
    firsts = {arrival.crop.fingerprint: arrival.crop for arrival in reversed(arrivals)}
    ids = crops.with_fingerprints(connection, firsts.keys())
    if firsts.keys() - ids.keys() - places.keys():
        return None
    new = [(firsts[key], place) for key, place in places.items() if key not in ids]
    ids |= crops.add(connection, batch, new)
    stored = [(ids[arrival.crop.fingerprint], arrival) for arrival in arrivals]
    crops.add_filenames(connection, batch, {(crop_id, a.crop.file) for crop_id, a in stored})
    # A manifest sent again must not undo what an annotator has corrected since.
    statements = [(crop_id, a.identity) for crop_id, a in stored if a.identity]
    labels.append(connection, statements, labels.Why(author), overrule=False)
    return [crop_id for crop_id, _ in stored], len(new)


def _printable(text: object) -> str:
    """A name on disk need not be valid Unicode, which JSON must be."""
    return str(text).encode(errors="replace").decode()
