"""Take in crops. A bad file is rejected by name, the rest go in, and a retry is harmless."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import batches, cameras, crops, labels, names
from spred_reid.catalog.batches import DEFAULT_SITE, Batch, Use
from spred_reid.catalog.crops import NewCrop
from spred_reid.catalog.database import chunks
from spred_reid.catalog.errors import InvalidInputError
from spred_reid.catalog.sources import Entry
from spred_reid.catalog.tables import now
from spred_reid.catalog.times import parse_time
from spred_reid.indexer import images
from spred_reid.service.installation import Installation
from spred_reid.service.progress import Meter, Report, quiet

UNKNOWN_CAMERA = "unknown"
_PER_TRANSACTION = 500


@dataclass(frozen=True)
class Defaults:
    """What holds for every entry that does not say otherwise."""

    batch: str | None = None
    site: str | None = None
    use: Use | None = None
    camera: str | None = None
    captured_at: str | None = None
    track: str | None = None


class RejectedFile(BaseModel):
    file: str
    reason: str


class Ingested(BaseModel):
    batch: str
    accepted: int = 0
    duplicates: int = 0
    rejected: list[RejectedFile] = []
    crop_ids: list[int] = []
    """Of the accepted and the duplicates, in the order given."""


class _Arrival(NamedTuple):
    crop: NewCrop
    blob: str
    identity: str | None


def batch_name_for(path: Path, site: str | None) -> str:
    """The same for the same source, so that running a command again continues its batch."""
    path = path.resolve()
    return "-".join(
        filter(None, [site, path.parent.name, path.name if path.is_dir() else path.stem])
    )


def ingest(
    installation: Installation,
    entries: Sequence[Entry],
    defaults: Defaults,
    *,
    author: str,
    report: Report = quiet,
) -> Ingested:
    """Store crops and any identities given. `embedding.catch_up` makes them searchable."""
    if not entries:
        raise InvalidInputError("There are no files to ingest. Give images, or a manifest of them.")
    name = defaults.batch or f"upload-{now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
    name = names.clean(name, "batch name")
    site = names.clean(defaults.site, "site") if defaults.site else None
    with installation.database.read() as connection:
        known = batches.find_alike(connection, name, site, defaults.use)
        barred = cameras.disabled_names(connection, known.site if known else site or DEFAULT_SITE)

    result = Ingested(batch=name)
    meter = Meter(report, "Storing crops", len(entries))
    for chunk in chunks(entries, _PER_TRANSACTION):
        # Blobs go first, so that no row ever lacks its image.
        stored = installation.blobs.each(
            partial(_store_image, installation, defaults, barred), chunk
        )
        result.rejected += [one for one in stored if isinstance(one, RejectedFile)]
        if arrivals := [one for one in stored if isinstance(one, _Arrival)]:
            with installation.database.write() as connection:
                batch = batches.find_or_add(connection, name, site, defaults.use)
                crop_ids, spare_blobs = _register(connection, batch, arrivals, author)
            installation.blobs.each(installation.blobs.delete, spare_blobs)
            result.accepted += len(arrivals) - len(spare_blobs)
            result.duplicates += len(spare_blobs)
            result.crop_ids += crop_ids
        meter.advance(len(chunk))
    return result


def read_image(entry: Entry) -> bytes:
    """An entry's bytes, which are a whole image."""
    data = entry.read(images.MAX_BYTES + 1)
    try:
        images.decode(data)
    except images.BadImageError as error:
        raise InvalidInputError(f"Cannot use {entry.file}: {error}.") from error
    return data


def _store_image(
    installation: Installation, defaults: Defaults, barred: set[str], entry: Entry
) -> _Arrival | RejectedFile:
    try:
        data = read_image(entry)
        crop = _describe(installation, entry, defaults, data)
        if crop.camera in barred:
            raise InvalidInputError(f"The camera {crop.camera!r} is disabled. Have it enabled.")
        identity = names.clean(entry.identity, "identity") if entry.identity else None
    except InvalidInputError as error:
        return RejectedFile(file=_printable(entry.file), reason=_printable(error))
    return _Arrival(crop, installation.blobs.add("crops", data), identity)


def _register(
    connection: Connection, batch: Batch, arrivals: Sequence[_Arrival], author: str
) -> tuple[list[int], list[str]]:
    """Each arrival's crop id, and the blobs of those that were duplicates."""
    senders = dict.fromkeys(arrival.crop.camera for arrival in arrivals)
    camera_ids = {name: cameras.find_or_add(connection, batch.site_id, name) for name in senders}
    fingerprints = [crop.fingerprint(camera_ids[crop.camera]) for crop, _, _ in arrivals]
    seen = set(crops.with_fingerprints(connection, fingerprints))
    new, spare_blobs = [], []
    for fingerprint, (crop, blob, _) in zip(fingerprints, arrivals, strict=True):
        if fingerprint in seen:
            spare_blobs.append(blob)
        else:
            new.append((crop, blob))
            seen.add(fingerprint)
    crops.add(connection, batch, new, camera_ids)

    ids = crops.with_fingerprints(connection, fingerprints)
    stored = [(ids[key], arrival) for key, arrival in zip(fingerprints, arrivals, strict=True)]
    crops.add_filenames(connection, batch, {(crop_id, a.crop.file) for crop_id, a in stored})
    # A manifest sent again must not undo what an annotator has corrected since.
    statements = [(crop_id, a.identity) for crop_id, a in stored if a.identity]
    labels.append(connection, statements, labels.Why(author), overrule=False)
    return [crop_id for crop_id, _ in stored], spare_blobs


def _describe(installation: Installation, entry: Entry, defaults: Defaults, data: bytes) -> NewCrop:
    time, track = entry.captured_at or defaults.captured_at, entry.track or defaults.track
    return NewCrop(
        file=names.clean_file(entry.file),
        digest=hashlib.sha256(data).digest(),
        camera=names.clean(entry.camera or defaults.camera or UNKNOWN_CAMERA, "camera"),
        captured_at=parse_time(time, installation.settings.timezone) if time else None,
        track=names.clean(track, "track") if track else None,
    )


def _printable(text: object) -> str:
    """A name on disk need not be valid Unicode, which JSON must be."""
    return str(text).encode(errors="replace").decode()
