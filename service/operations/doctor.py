"""Check all that is stored, and mend what can be mended."""

from collections.abc import Iterator
from itertools import batched

from pydantic import BaseModel

from spred_reid.catalog import embeddings, packs, releases, updates
from spred_reid.common.errors import ReidError
from spred_reid.common.progress import Meter, Report, quiet
from spred_reid.common.times import now
from spred_reid.service import device
from spred_reid.service.access import audit
from spred_reid.service.gallery.backfill import Backfill
from spred_reid.service.ingest import track_checks
from spred_reid.service.installation import Installation
from spred_reid.service.privacy import ledger
from spred_reid.service.storage import artifacts, image_store

_NAMED = 20


class Finding(BaseModel):
    problem: str
    mended: bool


class Diagnosis(BaseModel):
    healthy: bool
    """Whether nothing is left that needs a person."""
    findings: list[Finding]
    notes: list[str]
    """What a person may want to look at, though nothing is damaged."""
    runtimes: list[device.Choice]


def examine(installation: Installation, report: Report = quiet) -> Diagnosis:
    """Safe while servers run. It reads every image."""
    findings = list(_databases(installation))
    notes = []
    if not findings:
        notes = track_checks.suspects(installation)
        ledger.replay(installation)
        findings += [
            *_leftovers(installation),
            *_images(installation, report),
            *_releases(installation, report),
        ]
        ledger.purge(installation)
    if (log := audit.verify(installation)).broken_at:
        problem = f"Record {log.broken_at} of the audit log was changed or removed. Investigate."
        findings.append(Finding(problem=problem, mended=False))
    return Diagnosis(
        healthy=all(finding.mended for finding in findings),
        findings=findings,
        notes=notes,
        runtimes=device.survey(installation.settings),
    )


def _databases(installation: Installation) -> Iterator[Finding]:
    for name, database in {
        "catalogue": installation.database,
        "journal": installation.journal,
    }.items():
        if fault := database.fault():
            yield Finding(
                problem=f"The {name} is damaged: {fault}. Restore a backup.", mended=False
            )


def _leftovers(installation: Installation) -> Iterator[Finding]:
    database = installation.database
    with database.lock("erase"), database.lock("sweep"):  # which a restore holds
        stored = set(installation.blobs.listing())
        with database.write() as connection:
            updates.expire(connection)
            strays = stored - packs.referenced(connection)
            if updates.is_running(connection):  # which stores a release's files before its row
                strays = {key for key in strays if not key.startswith("releases/")}
            packs.mark_stale(connection, strays)
            packs.abandon(connection, now())
    if strays:
        yield Finding(problem=f"{len(strays)} stored files belonged to nothing.", mended=True)


def _images(installation: Installation, report: Report) -> Iterator[Finding]:
    with installation.database.read() as connection:
        crop_ids = packs.every_crop(connection)
    meter = Meter(report, "Checking images", len(crop_ids))
    for chunk in batched(crop_ids, 500):
        image_store.crop_images(installation, chunk)
        meter.advance(len(chunk))
    with installation.database.read() as connection:
        damaged = packs.damaged(connection)
    if damaged:
        problem = (
            f"The images of {len(damaged)} crops are missing or damaged, and are passed over: "
            f"{', '.join(map(str, damaged[:_NAMED]))}. Ingest them again, or erase them."
        )
        yield Finding(problem=problem, mended=False)


def _releases(installation: Installation, report: Report) -> Iterator[Finding]:
    with installation.database.read() as connection:
        every, live = releases.every(connection), releases.live(connection)
        missing = len(embeddings.missing(connection, live.id)) if live else 0
    for release in every:
        try:
            for name in release.files:
                artifacts.load(installation, release, name)
        except ReidError as error:
            yield Finding(problem=str(error), mended=False)
        else:
            if release == live and missing:
                Backfill(installation, release).run(report, recheck=True)
                yield Finding(problem=f"{missing} searchable crops had no vector.", mended=True)
