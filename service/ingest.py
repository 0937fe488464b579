"""Take in crops. A bad file is rejected by name, the rest go in, and a retry is harmless."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from spred_reid.catalog import batches, crops, labels, names
from spred_reid.catalog.batches import Batch, Use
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
    with installation.database.write() as connection:
        batch = batches.open_for_appending(connection, name, site, defaults.use)

    result = Ingested(batch=batch.name)
    meter = Meter(report, "Storing crops", len(entries))
    for chunk in chunks(entries, _PER_TRANSACTION):
        _store(installation, batch, chunk, defaults, author, result)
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


def _store(
    installation: Installation,
    batch: Batch,
    entries: Sequence[Entry],
    defaults: Defaults,
    author: str,
    result: Ingested,
) -> None:
    # Blobs go first, so that no row ever lacks its image.
    stored: list[tuple[bytes, NewCrop, str, str | None]] = []
    for entry in entries:
        try:
            data = read_image(entry)
            crop = _describe(installation, entry, defaults, data)
            identity = names.clean(entry.identity, "identity") if entry.identity else None
        except InvalidInputError as error:
            result.rejected.append(
                RejectedFile(file=_printable(entry.file), reason=_printable(error))
            )
        else:
            blob = installation.blobs.add("crops", data)
            stored.append((crop.fingerprint(batch.site), crop, blob, identity))

    with installation.database.write() as connection:
        fingerprints = {fingerprint for fingerprint, *_ in stored}
        known = crops.with_fingerprints(connection, fingerprints)
        new: dict[bytes, tuple[NewCrop, str]] = {}
        for fingerprint, crop, blob, _ in stored:
            if fingerprint not in known:
                new.setdefault(fingerprint, (crop, blob))
        crops.add(connection, batch, list(new.values()))
        ids = crops.with_fingerprints(connection, fingerprints)
        crops.add_filenames(connection, batch, {(ids[key], crop.file) for key, crop, *_ in stored})
        # A manifest sent again must not undo what an annotator has corrected since.
        statements = [(ids[key], identity) for key, *_, identity in stored if identity]
        labels.append(connection, statements, author, overrule=False)

    for blob in {blob for _, _, blob, _ in stored} - {blob for _, blob in new.values()}:
        installation.blobs.delete(blob)
    result.accepted += len(new)
    result.duplicates += len(stored) - len(new)
    result.crop_ids += [ids[fingerprint] for fingerprint, *_ in stored]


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
