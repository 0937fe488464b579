"""An update: learn from what has arrived, and go live only on passing the gates."""

import os
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import Connection

from spred_reid.catalog import releases, set_aside, updates
from spred_reid.catalog.updates import Outcome
from spred_reid.common.errors import (
    CancelledError,
    ConflictError,
    DeclinedError,
    ReidError,
    StoppedError,
)
from spred_reid.common.progress import Report, quiet
from spred_reid.service.crops import batch_admin
from spred_reid.service.installation import Installation
from spred_reid.service.releases import promotion, reports
from spred_reid.service.settings import Settings
from spred_reid.service.updates import decisions, resume
from spred_reid.service.updates.building.candidate import Candidate
from spred_reid.service.updates.inputs import selection
from spred_reid.service.updates.lease import Lease
from spred_reid.service.updates.options import Options
from spred_reid.service.updates.requests import UpdateView, show

_NICENESS = 10


def lower_priority() -> None:
    """Let searches go first. Threads and processes started after this call inherit it."""
    os.nice(_NICENESS)


def run(
    installation: Installation,
    update_id: int,
    report: Report = quiet,
    note: Callable[[str], None] = lambda _text: None,
) -> UpdateView:
    """Run a queued update here, once no other is running. A failure is recorded, then raised."""
    with Lease(installation.database, update_id, report, note) as lease:
        try:
            lease.acquire()
            outcome, release_id, reason = _attempt(installation, lease)
        except DeclinedError as error:
            outcome, release_id, reason = "skipped", None, str(error)
        except BaseException as error:
            interrupted = isinstance(error, KeyboardInterrupt | CancelledError)
            if isinstance(error, KeyboardInterrupt):  # Other causes are recorded where they arise.
                installation.record("update cancelled", update=update_id)
            with suppress(ConflictError):  # A lapsed update is already marked as failed.
                lease.finish(
                    "cancelled" if interrupted else "failed",
                    reason=str(error) if isinstance(error, ReidError) else repr(error),
                )
            raise
        lease.finish("done", outcome=outcome, release_id=release_id, reason=reason)
    return show(installation, update_id)


def _attempt(installation: Installation, lease: Lease) -> tuple[Outcome, int | None, str | None]:
    """Return the outcome, the release and the reason. Raise DeclinedError if there is no work."""
    with installation.database.read() as connection:
        options = Options(**updates.get(connection, lease.update_id).options)
    # Options ask for a training of their own.
    decided = _take_decided(installation, lease) if options == Options() else None
    candidate = decided or _learn(installation, options.over(installation.settings), lease)
    if candidate.verdict != "passed":
        return candidate.verdict, candidate.id, _objections(candidate)
    try:
        promotion.go_live(
            installation,
            candidate,
            replacing=candidate.parent_id,
            report=lease.until(1),
            with_swap=lambda connection: _conclude(connection, candidate, lease),
        )
    except ConflictError as error:
        rejected = reports.show(installation, candidate.id).verdict == "rejected"
        return "rejected" if rejected else "unproven", candidate.id, str(error)
    return "promoted", candidate.id, None


def _take_decided(installation: Installation, lease: Lease) -> releases.Release | None:
    with installation.database.write() as connection:
        if (release := decisions.decided(connection)) is None:
            return None
        updates.touch(connection, lease.update_id, release_id=release.id)
    lease.note(f"Annotators' answers have passed release {release.id}.")
    return release


def _learn(installation: Installation, settings: Settings, lease: Lease) -> releases.Release:
    chosen = resume.interrupted(installation, settings) or selection.gather(installation, settings)
    if chosen.shortage:
        raise DeclinedError(chosen.shortage)
    return _take_up(installation, chosen, lease) or _build(installation, chosen, lease)


def _take_up(
    installation: Installation, chosen: selection.Inputs, lease: Lease
) -> releases.Release | None:
    """Return the release that these inputs have made before, if only a mishap kept it back.

    If the gates or a person decided against it, raise DeclinedError: training on the same inputs
    would only make the same model again.
    """
    with installation.database.write() as connection:
        made = releases.find(connection, inputs_digest=chosen.digest)
        if made is None:
            return None
        same = f"The same inputs made release {made.id}"
        remedy = "Add crops or labels, or change an option."
        by_hand = f"{remedy} To have it live, run `spred-reid releases promote {made.id}`."
        if made.verdict != "passed":
            raise DeclinedError(f"{same}, which was {made.verdict}. {remedy}")
        if releases.was_live(connection, made.id):
            raise DeclinedError(f"{same}, which an admin took out of service. {by_hand}")
        if updates.was_cancelled(connection, made.update_id, made.id):
            raise DeclinedError(f"{same}, whose update was cancelled. {by_hand}")
        # From here on, cancelling this update counts against the release too.
        updates.touch(connection, lease.update_id, release_id=made.id)
    lease.note(f"{same}, which passed; resuming it.")
    return made


def _conclude(connection: Connection, candidate: releases.Release, lease: Lease) -> None:
    """Check, inside the swap's transaction, that the candidate is still wanted, and end the update.

    Ending it here leaves no moment at which a cancellation is accepted but comes too late.
    """
    lease.confirm(connection)
    if unwanted := set_aside.in_release(connection, candidate.id):
        raise StoppedError(lease.update_id, batch_admin.why_stopped(unwanted))
    lease.finish_within(connection, "done", outcome="promoted", release_id=candidate.id)


def _build(installation: Installation, chosen: selection.Inputs, lease: Lease) -> releases.Release:
    labelled = sum(track.identity is not None for track in chosen.tracks)
    lease.note(
        f"Learning from {len(chosen.taken_ids)} crops in {len(chosen.tracks)} tracks, "
        f"with {labelled} of the tracks labelled and {len(chosen.pairs)} pair labels."
    )
    if reserved := sum(len(chosen.reserve.get(site, ())) for site in chosen.sites):
        lease.note(f"{reserved} more tracks are reserved to judge by, and train in a later update.")
    with resume.workspace(installation, chosen, lease.update_id) as workspace:
        return Candidate(installation, chosen, lease, workspace).build()


def _objections(candidate: releases.Release) -> str:
    if candidate.verdict == "unproven":
        return next(str(gate["detail"]) for gate in candidate.gates if gate["name"] == "improves")
    failed = [gate for gate in candidate.gates if gate["passed"] is False]
    return " ".join(f"It failed {gate['name']}. {gate['detail']}" for gate in failed)
