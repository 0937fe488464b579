"""An update: learn from what has arrived, and go live only on passing the gates."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from spred_reid.catalog import releases, updates
from spred_reid.catalog.updates import Outcome, State
from spred_reid.common.errors import ConflictError, ReidError
from spred_reid.common.progress import Report, quiet
from spred_reid.service.evaluation.gates import Gate
from spred_reid.service.installation import Installation
from spred_reid.service.releases import reports
from spred_reid.service.storage import scratch
from spred_reid.service.updates import selection
from spred_reid.service.updates.candidate import Candidate
from spred_reid.service.updates.lease import CancelledError, Lease
from spred_reid.service.updates.options import Options
from spred_reid.trainer.job import DeclinedError

_NICENESS = 10


class UpdateView(BaseModel):
    id: int
    state: State
    cancelling: bool
    progress: float
    task: str | None
    outcome: Outcome | None
    reason: str | None
    release: int | None
    gates: list[Gate]
    options: dict[str, Any]
    created_at: datetime
    scheduled_for: datetime | None
    finished_at: datetime | None
    log: str


def enqueue(
    installation: Installation,
    options: Options,
    scheduled_for: datetime | None = None,
    *,
    claimed: bool = True,
) -> int:
    """Queue an update for the caller to run, or unless `claimed` for a worker."""
    with installation.database.write() as connection:
        given = options.model_dump(exclude_none=True)
        return updates.enqueue(connection, given, scheduled_for, claimed=claimed)


def start(
    installation: Installation, options: Options, scheduled_for: datetime | None = None
) -> int:
    """Have a worker run an update, or a process of its own that outlives a server's restart."""
    if installation.settings.use_worker:
        return enqueue(installation, options, scheduled_for, claimed=False)
    update_id = enqueue(installation, options, scheduled_for)
    command = [sys.executable, "-P", "-m", "spred_reid.service.updates.worker", str(update_id)]
    # Its own group, out of reach of Ctrl-C. In its own session, Linux would ignore its niceness.
    child = subprocess.Popen(command, stdin=subprocess.PIPE, text=True, process_group=0)
    settings = installation.settings.model_dump_json()
    threading.Thread(target=child.communicate, args=[settings], daemon=True).start()
    return update_id


def lower_priority() -> None:
    """Let searches go first. Threads and processes started after this call inherit it."""
    os.nice(_NICENESS)


def show(installation: Installation, update_id: int) -> UpdateView:
    with installation.database.read() as connection:
        update = updates.get(connection, update_id)
        report = releases.get(connection, update.release_id).gates if update.release_id else []
    if update.abandoned:
        with installation.database.write() as connection:
            updates.expire(connection)
        return show(installation, update_id)
    return UpdateView(**vars(update), release=update.release_id, gates=report)


def list_updates(installation: Installation, *, before: int | None, limit: int) -> list[UpdateView]:
    """Newest first."""
    with installation.database.read() as connection:
        found = updates.page(connection, before=before, limit=limit)
    return [show(installation, update.id) for update in found]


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
            with suppress(ConflictError):  # a lapsed update has been marked already
                lease.finish(
                    "cancelled" if interrupted else "failed",
                    reason=str(error)
                    if isinstance(error, ReidError | ConnectionError)
                    else repr(error),
                )
            raise
        lease.finish("done", outcome=outcome, release_id=release_id, reason=reason)
    return show(installation, update_id)


def cancel(installation: Installation, update_id: int | None = None) -> UpdateView:
    """Stop an update, or else the running one, within seconds. Nothing that it made goes live."""
    with installation.database.write() as connection:
        update_id = updates.cancel(connection, update_id)
    return show(installation, update_id)


def _attempt(installation: Installation, lease: Lease) -> tuple[Outcome, int | None, str | None]:
    """The outcome, the release and the reason. Raises DeclinedError when there is no work."""
    database = installation.database
    with database.read() as connection:
        settings = Options(**updates.get(connection, lease.update_id).options).over(
            installation.settings
        )
    chosen = scratch.interrupted(installation, settings) or selection.gather(installation, settings)
    if chosen.shortage:
        raise DeclinedError(chosen.shortage)

    with database.read() as connection:
        candidate = releases.find(connection, inputs_digest=chosen.digest)
    if candidate and candidate.verdict != "passed":
        raise DeclinedError(
            f"The same inputs made release {candidate.id}, which was {candidate.verdict}. "
            "Add crops or labels, or change an option."
        )
    if candidate:
        lease.note(f"The same inputs made release {candidate.id}, which passed; resuming it.")
    else:
        candidate = _build(installation, chosen, lease)

    if candidate.verdict != "passed":
        return candidate.verdict, candidate.id, _objections(candidate)
    try:
        reports.go_live(
            installation,
            candidate,
            replacing=candidate.parent_id,
            report=lease.until(1),
            with_flip=lease.confirm,
        )
    except ConflictError as error:
        rejected = reports.show(installation, candidate.id).verdict == "rejected"
        return "rejected" if rejected else "unproven", candidate.id, str(error)
    return "promoted", candidate.id, None


def _build(installation: Installation, chosen: selection.Inputs, lease: Lease) -> releases.Release:
    labelled = sum(track.identity is not None for track in chosen.tracks)
    lease.note(
        f"Learning from {len(chosen.taken_ids)} crops in {len(chosen.tracks)} tracks, "
        f"with {labelled} of the tracks labelled and {len(chosen.pairs)} pair labels."
    )
    with scratch.workspace(installation, chosen, lease.update_id) as workspace:
        return Candidate(installation, chosen, lease, workspace).build()


def _objections(candidate: releases.Release) -> str:
    if candidate.verdict == "unproven":
        return f"The held-out people cannot judge release {candidate.id}; an admin may promote it."
    failed = [gate for gate in candidate.gates if gate["passed"] is False]
    return " ".join(f"It failed {gate['name']}. {gate['detail']}" for gate in failed)
