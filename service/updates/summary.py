"""Say in one sentence how an update ended, on what evidence, and what a person should do."""

from sqlalchemy import Connection

from spred_reid.catalog import releases
from spred_reid.catalog.updates import Update
from spred_reid.service.evaluation.evidence import in_words
from spred_reid.service.evaluation.gates import Gate


def summarise(connection: Connection, update: Update) -> str | None:
    """An update that is still going has none."""
    if update.abandoned:
        return f"Update {update.id} failed, so nothing changed: its process stopped; run it again."
    if not update.finished_at:
        return None
    if update.state != "done" or update.release_id is None:
        ending = {"done": "was skipped", "cancelled": "was cancelled"}.get(update.state, "failed")
        cause = (
            f": {update.reason.splitlines()[0]}"
            if update.state != "cancelled" and update.reason
            else "."
        )
        return f"Update {update.id} {ending}, so nothing changed{cause}"
    release = f"Release {update.release_id}"
    gates = [Gate(**gate) for gate in releases.get(connection, update.release_id).gates]
    improves = next(gate for gate in gates if gate.name == "improves")
    evidence = _evidence(improves)
    if update.outcome == "promoted":
        grounds = f"since {evidence}" if evidence else "as the first release"
        return f"{release} went live {grounds}, and nothing needs doing."
    if releases.was_live(connection, update.release_id):
        return f"{release} did not go live with this update, but did later; nothing needs doing."
    if failed := [gate.name for gate in gates if gate.passed is False]:
        only_worse = evidence and failed == ["improves"]
        grounds = f"{evidence}" if only_worse else f"it failed {' and '.join(failed)}"
        return (
            f"{release} was rejected because {grounds}; the live release serves on, and nothing "
            "needs doing unless this keeps happening."
        )
    if improves.passed:
        return f"{release} passed its gates but is not live; promote it if it is still wanted."
    grounds = f"{evidence}, which is not sure enough" if evidence else "nothing could judge it"
    remedy = (
        "send capture times or label people in two cameras, or promote it by hand"
        if improves.disagreement is None
        else "answer the first questions in the annotation queue, or wait for the next update"
    )
    return f"{release} is waiting because {grounds}; {remedy}."


def _evidence(improves: Gate) -> str | None:
    if not improves.intervals:
        return None
    # The comparison with the live release comes first, unless it is another that was lost.
    lost = (found for found in improves.intervals if found.upper < 0 and improves.passed is False)
    found = next(lost, improves.intervals[0])
    parts = [part for part in improves.evidence if found.of == f"against release {part.against}"]
    if not parts:  # Format 0001 kept only the interval.
        return f"it scored {found.change:+z.1f} on held-out people"
    return f"it scored {found.change:+z.1f} {found.of} on {in_words(parts)}"
