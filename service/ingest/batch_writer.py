"""Check entries, and store them in one batch, a pack at a time."""

import hashlib
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import batches, cameras, crops, labels, packs, statements
from spred_reid.catalog.batches import DEFAULT_SITE, Batch, Use
from spred_reid.catalog.crops import NewCrop
from spred_reid.catalog.passes import Pass, Passes, TrackName
from spred_reid.common import names
from spred_reid.common.errors import ForbiddenError, InvalidInputError
from spred_reid.common.times import now, parse_time
from spred_reid.formats.records import Entry
from spred_reid.formats.sheets.cells import unless_placeholder
from spred_reid.service.installation import Installation
from spred_reid.service.storage import image_store
from spred_reid.service.storage.image_store import read_image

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
    unless_erased: bool = False
    """Whether to pass over crops that were erased, as when nobody chose to send them again."""
    origin: Path | None = None
    """Where the entries come from, if nobody chose their batch. Two paths may suggest one name."""


class RejectedFile(BaseModel):
    file: str
    reason: str


class Arrival(NamedTuple):
    crop: NewCrop
    data: bytes
    identity: str | None


class BatchWriter:
    """Into one batch."""

    def __init__(self, installation: Installation, defaults: Defaults, site: str | None) -> None:
        self._installation, self._defaults = installation, defaults
        name = defaults.batch or f"upload-{now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        self.name = names.clean(name, "batch name")
        with installation.database.read() as connection:
            given = _site(connection, defaults.site) if defaults.site else None
            known = batches.find_alike(connection, self.name, given, defaults.use)
            own = list(installation.sites or ())
            usual = own[0] if len(own) == 1 else _site(connection, site or DEFAULT_SITE)
            self.site = known.site if known else given or usual
            if own and self.site not in own:
                raise ForbiddenError(f"This key is for {', '.join(own)}. Give that as the site.")
            known_cameras = cameras.by_any_name(connection, self.site)
        self._barred = {camera.sends_as for camera in known_cameras.values() if camera.disabled}
        self._senders = {name: camera.sends_as for name, camera in known_cameras.items()}
        self._zone = installation.settings.zone_of(self.site)
        self._start = parse_time(defaults.captured_at, self._zone) if defaults.captured_at else None
        self._origin = _digest(defaults.origin.resolve()) if defaults.origin else ""
        self._clean, self._rehearsed = lru_cache(4096)(names.clean), set[bytes]()
        self._passes, self._labelled = Passes(), dict[Pass, tuple[str, str]]()

    def read(
        self, entries: Iterable[Entry], rejected: list[RejectedFile]
    ) -> Iterator[list[Arrival]]:
        """A pack's worth at a time."""
        arrivals, size = [], 0
        for entry in entries:
            try:
                arrivals.append(self._arrival(entry))
                size += len(arrivals[-1].data)
            except InvalidInputError as error:
                rejected.append(RejectedFile(file=_printable(entry.file), reason=_printable(error)))
            if len(arrivals) == _PER_TRANSACTION or size >= packs.MAX_BYTES:
                yield list(self._agreeing(arrivals, rejected))
                arrivals, size = [], 0
        if arrivals:
            yield list(self._agreeing(arrivals, rejected))

    def rehearse(self, arrivals: Sequence[Arrival]) -> int:
        """How many would be new."""
        before = len(self._rehearsed)
        self._rehearsed.update(self._unseen(arrivals))
        return len(self._rehearsed) - before

    def store(self, arrivals: Sequence[Arrival]) -> tuple[list[int], int]:
        """Each one's crop id, and how many were new."""
        installation, unseen = self._installation, self._unseen(arrivals)
        # The images go first, so that no row ever lacks its own.
        written = image_store.write_pack(
            installation, [arrival.data for arrival in unseen.values()]
        )
        places = dict(zip(unseen, written, strict=True))
        with installation.database.write() as connection:
            batch = batches.find_or_add(connection, self.name, self.site, self._defaults.use)
            # Another process may have stored or deleted some of them meanwhile.
            fingerprints = {arrival.crop.fingerprint for arrival in arrivals}
            whole, damaged = crops.with_fingerprints(connection, fingerprints)
            as_seen = fingerprints - whole.keys() == places.keys()
            if packs.claim(connection, written, whole=as_seen) and as_seen:
                _mend(connection, {crop_id: places.pop(key) for key, crop_id in damaged.items()})
                crop_ids = _register(connection, batch, arrivals, whole | damaged, places)
                self._label(connection, crop_ids, arrivals)
                return crop_ids, len(places)
        image_store.sweep(installation, wait=False)
        return self.store(arrivals)

    def _agreeing(
        self, arrivals: Sequence[Arrival], rejected: list[RejectedFile]
    ) -> Iterator[Arrival]:
        """Reject a crop that gives its track a second identity, since a label covers a track."""
        placed = self._passes.place([seen for a in arrivals if (seen := a.crop.sighting)], now())
        for arrival in arrivals:
            crop, _, who = arrival
            if who and (seen := crop.sighting):
                first, file = self._labelled.setdefault(placed[seen], (who, crop.file))
                if names.normal(first) != names.normal(who):
                    reason = (
                        f"It is {who!r}, but {file} is {first!r} on the same track "
                        f"{seen.track.name!r}. Correct one, or give each person a track."
                    )
                    rejected.append(RejectedFile(file=crop.file, reason=reason))
                    continue
            yield arrival

    def _sender(self, camera: str) -> str:
        """Return the name under which a camera first came, however it is spelled now."""
        if (folded := camera.casefold()) not in self._senders:
            known = [self._senders[name] for name in names.alike(folded, self._senders)]
            self._senders[folded] = known[0] if known else " ".join(camera.split())
        return self._senders[folded]

    def _label(
        self, connection: Connection, crop_ids: Sequence[int], arrivals: Sequence[Arrival]
    ) -> None:
        said = [(i, a.identity) for i, a in zip(crop_ids, arrivals, strict=True) if a.identity]
        if said:
            self._installation.record("labelled", crops=[crop_id for crop_id, _ in said])
            # A manifest sent again must not undo what an annotator has corrected since.
            statements.label(connection, said, labels.Why(self._installation.actor), overrule=False)

    def _unseen(self, arrivals: Sequence[Arrival]) -> dict[bytes, Arrival]:
        """By fingerprint."""
        found = {arrival.crop.fingerprint: arrival for arrival in arrivals}
        with self._installation.database.read() as connection:
            seen, _ = crops.with_fingerprints(connection, found.keys())
        return {key: arrival for key, arrival in found.items() if key not in seen}

    def _arrival(self, entry: Entry) -> Arrival:
        defaults, data = self._defaults, read_image(entry)
        camera = self._clean(entry.camera or defaults.camera or UNKNOWN_CAMERA, "camera")
        sender = self._sender(camera)
        if sender in self._barred:
            raise InvalidInputError(f"The camera {camera!r} is disabled. Have it enabled.")
        crop = NewCrop.of(
            names.clean_file(entry.file),
            hashlib.sha256(data).digest(),
            self.site,
            sender,
            self._time(entry),
            self._track(entry),
        )
        return Arrival(
            crop, data, self._clean(entry.identity, "identity") if entry.identity else None
        )

    def _track(self, entry: Entry) -> TrackName | None:
        if not (name := entry.track or unless_placeholder(self._defaults.track)):
            return None
        source = _digest(entry.recording, self._start) if entry.recording else self._origin
        name = self._clean(names.normal(name), "track")
        return TrackName(name, source, recorded=bool(entry.recording))

    def _time(self, entry: Entry) -> datetime | None:
        if entry.captured_at:
            return parse_time(entry.captured_at, self._zone)
        try:
            return self._start and self._start + timedelta(seconds=entry.seconds_in or 0)
        except OverflowError as error:
            raise InvalidInputError("Its time is out of range. Check the frame rate.") from error


def _site(connection: Connection, name: str) -> str:
    name = names.clean(name, "site")
    return names.spellings([name], batches.site_names(connection))[name]


def _mend(connection: Connection, places: dict[int, packs.Place]) -> None:
    """Give crops whose images were damaged the ones that have just come."""
    if places:
        packs.mark_stale(
            connection, {at.blob for at in packs.locate(connection, list(places)).values()}
        )
        packs.relocate(connection, places)
        packs.mark_damaged(connection, list(places), damaged=False)


def _register(
    connection: Connection,
    batch: Batch,
    arrivals: Sequence[Arrival],
    known: dict[bytes, int],
    places: dict[bytes, packs.Place],
) -> list[int]:
    """Add the crops that have places, and give every arrival's crop id."""
    firsts = {arrival.crop.fingerprint: arrival.crop for arrival in reversed(arrivals)}
    ids = known | crops.add(connection, batch, [(firsts[key], at) for key, at in places.items()])
    crops.add_filenames(
        connection, batch, {(ids[a.crop.fingerprint], a.crop.file) for a in arrivals}
    )
    return [ids[arrival.crop.fingerprint] for arrival in arrivals]


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(list(map(str, parts))).encode()).hexdigest()[:16]


def _printable(text: object) -> str:
    """A name on disk need not be valid Unicode, which JSON must be."""
    return str(text).encode(errors="replace").decode()
