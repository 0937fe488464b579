"""Make a release live, go back to the one before, and refit the live one's threshold."""

from collections.abc import Callable
from dataclasses import asdict

from sqlalchemy import Connection

from spred_reid.catalog import batches, embeddings, examples, releases
from spred_reid.catalog.database import read_head
from spred_reid.catalog.releases import Release
from spred_reid.common.errors import ConflictError, NoReleaseError
from spred_reid.common.progress import Report, quiet
from spred_reid.indexer.recall import recall_at_10
from spred_reid.service.audit_writer import Action
from spred_reid.service.evaluation import gates
from spred_reid.service.evaluation.gates import Gate
from spred_reid.service.evaluation.holdout import EvaluationSet
from spred_reid.service.gallery.backfill import Backfill, drop_vectors, embed_crops
from spred_reid.service.gallery.live import Gallery
from spred_reid.service.installation import Installation
from spred_reid.service.releases.reports import ReleaseView, show
from spred_reid.service.storage import artifacts

_CATCH_UPS = 5


def promote(
    installation: Installation, release_id: int, *, force: bool = False, report: Report = quiet
) -> ReleaseView:
    """Make a release live on an admin's word, and let the batches it learned from back in."""
    with installation.database.read() as connection:
        release, live_id = releases.get(connection, release_id), read_head(connection).release_id
    if release.id == live_id:
        return show(installation, release.id)
    failed = {gate["name"]: gate["detail"] for gate in release.gates if gate["passed"] is False}
    if "parity" in failed:
        raise ConflictError(
            f"Release {release.id} cannot serve, even by force. {failed['parity']} "
            "Run another update."
        )
    if not force and (failed or release.parent_id != live_id):
        cause = (
            f"failed {' and '.join(failed)}" if failed else "was not judged against the live one"
        )
        raise ConflictError(f"Release {release.id} {cause}. Use force to promote it all the same.")

    def let_back_in(connection: Connection) -> None:
        batches.set_aside(connection, releases.batch_ids(connection, release.id), aside=False)

    go_live(installation, release, replacing=live_id, report=report, with_swap=let_back_in)
    return show(installation, release.id)


def rollback(installation: Installation, report: Report = quiet) -> ReleaseView:
    """Go back to the live release's parent, and set aside the batches learned from since."""
    with installation.database.read() as connection:
        live = releases.live(connection)
        if live is None or live.parent_id is None:
            raise ConflictError(
                "There is no earlier release to go back to. Run an update to make a newer one."
            )
        parent = releases.get(connection, live.parent_id)

    def set_aside(connection: Connection) -> None:
        batches.set_aside(connection, releases.batch_ids(connection, live.id), aside=True)

    go_live(
        installation,
        parent,
        replacing=live.id,
        report=report,
        with_swap=set_aside,
        action="rolled back",
    )
    return show(installation, parent.id)


def recalibrate(installation: Installation) -> ReleaseView:
    """Refit the live release's no-match threshold on the people held out by now."""
    with installation.database.read() as connection:
        live = releases.live(connection)
        evaluation_set = EvaluationSet.choose(examples.labelled(connection)).held_out()
    if live is None:
        raise NoReleaseError
    embedder = artifacts.embedder(installation, live)
    vectors = dict(embed_crops(installation, embedder, evaluation_set.crop_ids))
    if calibration := evaluation_set.among(vectors).without_aliases(vectors).calibrate(vectors):
        with installation.database.write() as connection:
            releases.amend(connection, live.id, calibration=asdict(calibration))
    return show(installation, live.id)


def go_live(
    installation: Installation,
    release: Release,
    *,
    replacing: int | None,
    report: Report,
    with_swap: Callable[[Connection], None],
    action: Action = "promoted",
) -> None:
    """Embed the gallery, check the index, and flip, unless the live release has changed meanwhile.

    `with_flip` joins the flip's transaction, and may raise to prevent it.
    """
    database = installation.database
    artifacts.graph(installation, release)  # so that a pruned or damaged one is named at once
    backfill = Backfill(installation, release)
    gate = _index_gate(installation, release, backfill.run(report, recheck=True))
    with database.write() as connection:
        checked = [gate.model_dump() if old["name"] == gate.name else old for old in release.gates]
        verdict = "rejected" if gate.passed is False else release.verdict
        releases.amend(connection, release.id, gates=checked, verdict=verdict)
    if gate.passed is False:
        raise ConflictError(f"Release {release.id} failed the index gate. {gate.detail} Try again.")

    for attempts_left in reversed(range(_CATCH_UPS)):
        through = backfill.run()
        with database.write() as connection:
            if read_head(connection).release_id != replacing:
                raise ConflictError(
                    f"The live release changed while release {release.id} was being prepared. "
                    "Look at the releases, and promote it if it is still wanted."
                )
            # Uploads that never pause must not put the flip off for ever: servers embed the rest.
            if attempts_left and embeddings.missing(connection, release.id, after=through):
                continue
            with_swap(connection)
            releases.make_live(connection, release.id)
            installation.record(action, release=release.id, replacing=replacing)
            break
    drop_vectors(installation, keep={release.id, replacing or 0})


def _index_gate(installation: Installation, release: Release, through: int) -> Gate:
    """Load the release as a server would, and check its index against the stored vectors."""
    change = installation.database.head().change
    index = Gallery(installation, release.id).index
    index.settle()
    with installation.database.read() as connection:
        missing = len(embeddings.missing(connection, release.id, through=through))
        stored = embeddings.added_between(connection, release.id, 0, change)
        recall = recall_at_10(index, (block.vectors for block in stored))
    return gates.index(len(index), missing, recall, installation.settings)
