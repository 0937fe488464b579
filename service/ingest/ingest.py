"""Take in crops. A bad file is rejected by name, the rest go in, and a retry is harmless."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from spred_reid.catalog import journal
from spred_reid.common.errors import InvalidInputError
from spred_reid.common.progress import Meter, Report, quiet
from spred_reid.formats.records import Source
from spred_reid.service.ingest.batch_writer import Arrival, BatchWriter, Defaults, RejectedFile
from spred_reid.service.ingest.preview import Preview
from spred_reid.service.installation import Installation


class Ingested(BaseModel):
    batch: str
    accepted: int = 0
    duplicates: int = 0
    rejected: list[RejectedFile] = []
    left_out: dict[str, int] = {}
    """How many things were passed over on purpose, and why."""
    warnings: list[str] = Field([], exclude_if=lambda found: not found)
    """What may have been misread, where the files cannot settle it."""
    crop_ids: list[int] = []
    """Of the accepted and the duplicates, in the order given."""
    understood: Preview | None = None
    """From a dry run, whose counts say what would happen."""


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
    report: Report = quiet,
    dry_run: bool = False,
) -> Ingested:
    """Store crops and any identities given. `profiling.catch_up` makes them searchable."""
    if not source.count:
        why = "".join(f" Left out: {n} {reason}." for reason, n in source.left_out.items())
        raise InvalidInputError(f"There is nothing to ingest.{why} Give images, or a manifest.")
    writer = BatchWriter(installation, defaults, source.site)
    result = Ingested(batch=writer.name)
    if dry_run:
        result.understood = Preview(format=source.format, site=writer.site)
    meter = Meter(report, "Reading crops" if dry_run else "Storing crops", source.count)
    for read in writer.read(source.entries, result.rejected):
        arrivals = _not_erased(installation, read) if defaults.unless_erased else read
        source.left_out.update(["erased"] * (len(read) - len(arrivals)))
        if not arrivals:
            continue
        if result.understood:
            new = writer.rehearse(arrivals)
            result.understood.note(arrivals)
        else:
            crop_ids, new = writer.store(arrivals)
            result.crop_ids += crop_ids
        result.accepted += new
        result.duplicates += len(arrivals) - new
        meter.advance(result.accepted + result.duplicates + len(result.rejected) - meter.done)
    meter.advance(meter.total - meter.done)
    result.left_out, result.warnings = dict(source.left_out), list(dict.fromkeys(source.warnings))
    return result


def _not_erased(installation: Installation, arrivals: Sequence[Arrival]) -> list[Arrival]:
    with installation.journal.read() as connection:
        erased = journal.erased(connection, [arrival.crop.fingerprint for arrival in arrivals])
    return [arrival for arrival in arrivals if arrival.crop.fingerprint not in erased]
