"""Ask for an update, follow it, and cancel it. `runner` does the work."""

import subprocess
import sys
import threading
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from spred_reid.catalog import releases, updates
from spred_reid.catalog.updates import Outcome, State
from spred_reid.service.evaluation.gates import Gate
from spred_reid.service.installation import Installation
from spred_reid.service.updates.options import Options
from spred_reid.service.updates.summary import summarise


class UpdateView(BaseModel):
    id: int
    state: State
    cancelling: bool
    progress: float
    task: str | None
    outcome: Outcome | None
    summary: str | None
    """One sentence, once it has ended: what changed, on what evidence, and what to do."""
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
    """Queue an update. If it is `claimed` the caller runs it, and otherwise a worker does."""
    with installation.database.write() as connection:
        given = options.model_dump(exclude_none=True)
        update_id = updates.enqueue(connection, given, scheduled_for, claimed=claimed)
        installation.record(
            "update started",
            update=update_id,
            options=given or None,
            scheduled_for=scheduled_for and scheduled_for.isoformat(),
        )
    return update_id


def start(
    installation: Installation, options: Options, scheduled_for: datetime | None = None
) -> int:
    """Have a worker run an update, or a process of its own that outlives a server's restart."""
    if installation.settings.use_worker:
        return enqueue(installation, options, scheduled_for, claimed=False)
    update_id = enqueue(installation, options, scheduled_for)
    command = [sys.executable, "-P", "-m", "spred_reid.service.updates.worker", str(update_id)]
    # Its own process group keeps Ctrl-C from it. In its own session, its niceness would not count.
    child = subprocess.Popen(command, stdin=subprocess.PIPE, text=True, process_group=0)
    settings = installation.settings.model_dump_json()
    threading.Thread(target=child.communicate, args=[settings], daemon=True).start()
    return update_id


def show(installation: Installation, update_id: int) -> UpdateView:
    with installation.database.read() as connection:
        update = updates.get(connection, update_id)
        report = releases.get(connection, update.release_id).gates if update.release_id else []
        summary = summarise(connection, update)
    if update.abandoned:
        with installation.database.write() as connection:
            updates.expire(connection)
        return show(installation, update_id)
    return UpdateView(**vars(update), release=update.release_id, gates=report, summary=summary)


def list_updates(installation: Installation, *, before: int | None, limit: int) -> list[UpdateView]:
    """Return updates, newest first."""
    with installation.database.read() as connection:
        found = updates.page(connection, before=before, limit=limit)
    return [show(installation, update.id) for update in found]


def cancel(installation: Installation, update_id: int | None = None) -> UpdateView:
    """Stop an update, by default the running one, within seconds. Nothing of it goes live."""
    with installation.database.write() as connection:
        update_id = updates.cancel(connection, update_id)
        installation.record("update cancelled", update=update_id)
    return show(installation, update_id)
