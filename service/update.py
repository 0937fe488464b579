"""An update: learn from what has arrived, and go live only on passing the gates."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from spred_reid.catalog import releases, updates
from spred_reid.catalog.errors import ConflictError, ReidError
from spred_reid.catalog.updates import Outcome, State
from spred_reid.service import inputs, release
from spred_reid.service.candidate import Candidate
from spred_reid.service.gates import Gate
from spred_reid.service.installation import Installation
from spred_reid.service.lease import Lease
from spred_reid.service.progress import Report, quiet
from spred_reid.trainer.job import BackboneName, DeclinedError, Effort, RecipeName, Workspace

_NICENESS = 10


class Options(BaseModel):
    """Each overrides the setting of the same name for one update."""

    model_config = ConfigDict(extra="forbid")

    recipe: RecipeName = "open"
    backbone: BackboneName | None = None
    effort: Effort | None = None
    iterations: int | None = Field(None, ge=1, le=10**7)
    seed: int | None = Field(None, ge=0, lt=2**32)


class UpdateView(BaseModel):
    id: int
    state: State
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
    installation: Installation, options: Options, scheduled_for: datetime | None = None
) -> int:
    with installation.database.write() as connection:
        return updates.enqueue(connection, options.model_dump(exclude_none=True), scheduled_for)


def start(
    installation: Installation, options: Options, scheduled_for: datetime | None = None
) -> int:
    """Queue an update and run it in a process of its own, which outlives a server's restart."""
    update_id = enqueue(installation, options, scheduled_for)
    command = [sys.executable, "-P", "-m", "spred_reid.service.updater", str(update_id)]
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
            interrupted = isinstance(error, KeyboardInterrupt)
            with suppress(ConflictError):  # a lapsed update has been marked already
                lease.finish(
                    "cancelled" if interrupted else "failed",
                    reason=str(error) if isinstance(error, ReidError) else repr(error),
                )
            raise
        lease.finish("done", outcome=outcome, release_id=release_id, reason=reason)
    return show(installation, update_id)


def _attempt(installation: Installation, lease: Lease) -> tuple[Outcome, int | None, str | None]:
    """The outcome, the release and the reason. Raises DeclinedError when there is no work."""
    database = installation.database
    with database.read() as connection:
        options = updates.get(connection, lease.update_id).options
    overrides = {name: value for name, value in options.items() if name != "recipe"}
    chosen = inputs.gather(installation, installation.settings.model_copy(update=overrides))
    if len(chosen.examples) < chosen.settings.min_pending_crops:
        raise DeclinedError(
            f"{len(chosen.examples)} crops are pending after thinning tracks, and an update needs "
            f"{chosen.settings.min_pending_crops}. Upload more, or lower SPRED_MIN_PENDING_CROPS."
        )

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
        release.go_live(
            installation,
            candidate,
            replacing=candidate.parent_id,
            report=lease.until(1),
            with_flip=lease.confirm,
        )
    except ConflictError as error:
        rejected = release.show(installation, candidate.id).verdict == "rejected"
        return "rejected" if rejected else "unproven", candidate.id, str(error)
    return "promoted", candidate.id, None


def _build(installation: Installation, chosen: inputs.Inputs, lease: Lease) -> releases.Release:
    labelled = sum(example.identity is not None for example in chosen.examples)
    lease.note(f"Learning from {len(chosen.examples)} crops, {labelled} of them labelled.")
    shutil.rmtree(installation.scratch, ignore_errors=True)  # what a killed update left
    workspace = Workspace(installation.scratch / f"update-{lease.update_id}")
    try:
        return Candidate(installation, chosen, lease, workspace).build()
    finally:
        shutil.rmtree(workspace.folder, ignore_errors=True)


def _objections(candidate: releases.Release) -> str:
    if candidate.verdict == "unproven":
        return f"Too few held-out people to judge release {candidate.id}; an admin may promote it."
    failed = [gate for gate in candidate.gates if gate["passed"] is False]
    return " ".join(f"It failed {gate['name']}. {gate['detail']}" for gate in failed)
