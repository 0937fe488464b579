"""Check all that is stored, and mend what can be mended."""

from collections.abc import Iterator

from pydantic import BaseModel

from spred_reid.catalog import embeddings, packs, releases, updates
from spred_reid.common.errors import ReidError
from spred_reid.common.progress import Report, quiet
from spred_reid.service import device
from spred_reid.service.access import audit
from spred_reid.service.gallery.backfill import Backfill
from spred_reid.service.ingest import name_checks, track_checks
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
    """Read every database page and every image. This is safe while servers run."""
    stores = installation.stores
    # Nothing is mended on the word of stores that do not belong together.
    faults, notes = stores.faults(thorough=True), []
    findings = [Finding(problem=fault.problem, mended=False) for fault in faults]
    if not faults:
        stores.open(outdated_too=False)
        notes = track_checks.suspects(installation) + name_checks.collisions(installation)
        ledger.replay(installation)
        findings += [*_images(installation, report), *_releases(installation, report)]
        findings += _leftovers(installation, delete=all(found.mended for found in findings))
        ledger.purge(installation)
        findings += _audit_log(installation)
    return Diagnosis(
        healthy=all(finding.mended for finding in findings),
        findings=findings,
        notes=notes,
        runtimes=device.survey(installation.settings),
    )


def _audit_log(installation: Installation) -> Iterator[Finding]:
    if (log := audit.verify(installation)).broken_at:
        problem = f"Record {log.broken_at} of the audit log was changed or removed. Investigate."
        yield Finding(problem=problem, mended=False)


def _leftovers(installation: Installation, *, delete: bool) -> Iterator[Finding]:
    database = installation.database
    with database.lock("erase"), database.lock("sweep"):  # A restore holds both.
        stored = set(installation.blobs.listing())
        with database.write() as connection:
            updates.expire(connection)
            strays = stored - packs.referenced(connection)
            if updates.is_running(connection):  # It stores a release's files before its row.
                strays = {key for key in strays if not key.startswith("releases/")}
            if delete:
                packs.mark_stale(connection, strays)
            else:
                strays -= packs.known(connection)
            packs.abandon(connection)
    if strays and delete:
        yield Finding(problem=f"{len(strays)} stored files belonged to nothing.", mended=True)
    elif strays:
        problem = (
            f"{len(strays)} stored files belong to nothing. They may hold what is missing, so they "
            "are kept until that has been mended. Then run `spred-reid doctor` again."
        )
        yield Finding(problem=problem, mended=False)


def _images(installation: Installation, report: Report) -> Iterator[Finding]:
    if damaged := image_store.find_damaged(installation, report):
        problem = (
            f"The images of {len(damaged)} crops are missing or damaged, and are passed over: "
            f"{', '.join(map(str, damaged[:_NAMED]))}. Run `spred-reid restore BACKUP "
            "--files-only`, ingest them again, or erase them."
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
