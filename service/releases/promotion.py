"""Make a release live, go back to the one before, and refit the live one's verdicts."""

from collections.abc import Callable

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import embeddings, examples, releases, set_aside
from spred_reid.catalog.database import read_head
from spred_reid.catalog.releases import Release
from spred_reid.catalog.set_aside import BatchPart
from spred_reid.common.errors import ConflictError, NoReleaseError
from spred_reid.common.progress import Report, quiet
from spred_reid.indexer.recall import recall_at_10
from spred_reid.service.audit_writer import Action
from spred_reid.service.crops import batch_admin
from spred_reid.service.evaluation import gates
from spred_reid.service.evaluation.gates import Gate
from spred_reid.service.evaluation.holdout import EvaluationSet
from spred_reid.service.gallery import profiling
from spred_reid.service.gallery.backfill import Backfill, drop_vectors, embed_crops
from spred_reid.service.gallery.live import Gallery
from spred_reid.service.installation import Installation
from spred_reid.service.releases.reports import ReleaseView, show
from spred_reid.service.storage import artifacts

_CATCH_UPS = 5


class Rollback(BaseModel):
    """What leaving a release means for the crops that it took."""

    left: int
    """The id of the release that is left."""
    set_aside: list[BatchPart]
    """The crops that it added to what its ancestors had taken."""
    relearned: int
    """The number of crops that an ancestor had taken too. They are not set aside."""

    def describe(self) -> str:
        text = f"This sets no crops aside, since release {self.left} added none."
        if self.set_aside:
            added = batch_admin.describe(self.set_aside)
            text = f"This sets aside what release {self.left} added: {added}."
        if self.relearned:
            text += (
                f" That release also learned again from {self.relearned} older crops. They stay in "
                "training with their current labels, so correct any labels that were wrong."
            )
        return text


class RolledBack(Rollback, ReleaseView):
    """The release that is live again, and what the rollback set aside."""


def promote(
    installation: Installation, release_id: int, *, force: bool = False, report: Report = quiet
) -> ReleaseView:
    """Make a release live on an admin's word, and let in those of its crops that were rolled back.

    A batch that an admin has set aside stays out.
    """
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
    objections = [f"failed {name}" for name in failed]
    if release.parent_id != live_id:
        objections.append("was not judged against the live one")
    if objections and not force:
        raise ConflictError(
            f"Release {release.id} {' and '.join(objections)}. "
            "Use force to promote it all the same."
        )

    def with_swap(connection: Connection) -> None:
        set_aside.undo_rollback(connection, release)
        if objections:
            installation.record("forced", release=release.id, overruled=objections)

    go_live(installation, release, replacing=live_id, report=report, with_swap=with_swap)
    return show(installation, release.id)


def preview_rollback(installation: Installation, release_id: int) -> Rollback:
    """Return what rolling back from a release would set aside."""
    with installation.database.read() as connection:
        added = set_aside.added_by(connection, releases.get(connection, release_id))
        relearned = releases.crop_count(connection, release_id) - sum(part.crops for part in added)
    return Rollback(left=release_id, set_aside=added, relearned=relearned)


def rollback(
    installation: Installation, report: Report = quiet, *, leaving: int | None = None
) -> RolledBack:
    """Go back to the live release's parent, and set aside the crops that the live one added.

    If `leaving` is given, that release must be the live one. Someone who acts on an old view of
    the releases, or who repeats a request, then cannot go back further than they meant to.
    """
    with installation.database.read() as connection:
        live = releases.live(connection)
        if live and leaving not in {None, live.id}:
            raise ConflictError(
                f"Release {live.id} is live, not release {leaving}, so nothing was rolled back. "
                "Look at the releases again before you decide."
            )
        if live is None or live.parent_id is None:
            raise ConflictError(
                "There is no earlier release to go back to. Run an update to make a newer one."
            )
        parent = releases.get(connection, live.parent_id)
    effect = preview_rollback(installation, live.id)
    go_live(
        installation,
        parent,
        replacing=live.id,
        report=report,
        with_swap=lambda connection: set_aside.roll_back(connection, live),
        action="rolled back",
    )
    return RolledBack(**dict(show(installation, parent.id)), **dict(effect))


def recalibrate(installation: Installation, report: Report = quiet) -> ReleaseView:
    """Fit every site's profile and verdict again, on the crops and the labels there are now."""
    with installation.database.read() as connection:
        live = releases.live(connection)
        evaluation_set = EvaluationSet.choose(examples.labelled(connection)).held_out()
    if live is None:
        raise NoReleaseError
    profiling.refresh(installation, live, report, every_site=True)
    embedder = artifacts.embedder(installation, live)
    vectors = dict(embed_crops(installation, embedder, evaluation_set.crop_ids))
    if by_labels := evaluation_set.among(vectors).without_aliases(vectors).calibrate(vectors):
        with installation.database.write() as connection:
            releases.amend(connection, live.id, calibration=(live.calibration or {}) | by_labels)
    view = show(installation, live.id)
    installation.record("calibrated", release=live.id, people=view.calibrated_on)
    return view


def go_live(
    installation: Installation,
    release: Release,
    *,
    replacing: int | None,
    report: Report,
    with_swap: Callable[[Connection], None],
    action: Action = "promoted",
) -> None:
    """Embed and profile the gallery, check the index, and swap, unless another release went live.

    `with_swap` runs inside the swap's transaction, and may raise to prevent the swap.
    """
    database = installation.database
    artifacts.graph(installation, release)  # This reports a pruned or damaged release at once.
    backfill = Backfill(installation, release)
    gate = _index_gate(installation, release, backfill.run(report, recheck=True))
    with database.write() as connection:
        checked = [gate.model_dump() if old["name"] == gate.name else old for old in release.gates]
        verdict = "rejected" if gate.passed is False else release.verdict
        releases.amend(connection, release.id, gates=checked, verdict=verdict)
    if gate.passed is False:
        raise ConflictError(f"Release {release.id} failed the index gate. {gate.detail} Try again.")
    profiling.refresh(installation, release, report)

    for attempts_left in reversed(range(_CATCH_UPS)):
        through = backfill.run()
        with database.write() as connection:
            if read_head(connection).release_id != replacing:
                raise ConflictError(
                    f"The live release changed while release {release.id} was being prepared. "
                    "Look at the releases, and promote it if it is still wanted."
                )
            # Uploads that never pause must not delay the swap for ever. Servers embed the rest.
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
