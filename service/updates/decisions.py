"""Judge a waiting release again as annotators answer, and have it promoted once it passes."""

from contextlib import suppress

from sqlalchemy import Connection

from spred_reid.catalog import comparisons, releases, updates
from spred_reid.catalog.database import read_head
from spred_reid.catalog.releases import Release
from spred_reid.common.errors import ConflictError
from spred_reid.service.evaluation import disagreements, gates
from spred_reid.service.evaluation.gates import Gate
from spred_reid.service.installation import Installation
from spred_reid.service.labels import queue
from spred_reid.service.settings import Settings
from spred_reid.service.updates import requests
from spred_reid.service.updates.options import Options


def reconsider(installation: Installation) -> None:
    """Every server calls this every few seconds, so it writes only when an answer has come."""
    with installation.database.read() as connection:
        if not _judge_again(connection, installation.settings):
            return
    with installation.database.write() as connection:
        if not (found := _judge_again(connection, installation.settings)):
            return
        release, report = found
        verdict = gates.verdict(report, first=False)
        releases.amend(
            connection, release.id, gates=[g.model_dump() for g in report], verdict=verdict
        )
    if verdict == "passed":
        # An update begins by looking for `decided`, so one that is already waiting does as well.
        with suppress(ConflictError):
            requests.start(installation, Options())


def decided(connection: Connection) -> Release | None:
    """Return the release that answers have passed, if it has yet to go live."""
    release = _waiting(connection)
    if (
        release
        and release.verdict == "passed"
        and updates.get(connection, release.update_id).outcome == "unproven"
        and not releases.was_live(connection, release.id)
        and not updates.was_cancelled(connection, release.update_id, release.id)
    ):
        return release
    return None


def _waiting(connection: Connection) -> Release | None:
    """Only the newest release can still be decided, and only against the one that is live."""
    release, live_id = releases.newest(connection), read_head(connection).release_id
    return release if release and live_id and release.parent_id == live_id else None


def _judge_again(connection: Connection, settings: Settings) -> tuple[Release, list[Gate]] | None:
    """Return the waiting release and its new report, if the answers change that."""
    release = _waiting(connection)
    if not release or release.verdict != "unproven" or updates.any_active(connection):
        return None
    report = [Gate(**gate) for gate in release.gates]
    before, live_id = next(g for g in report if g.name == "improves"), release.parent_id or 0
    if before.disagreement is None:
        return None
    asked, gains = comparisons.of_release(connection, release.id), []
    for query_id, *firsts in asked:
        new, old = (queue.known_answer(connection, query_id, first_id) for first_id in firsts)
        if new is not None and old is not None:
            gains.append(new - old)
    answers = disagreements.weigh(before.disagreement, gains, len(asked), live_id)
    if answers is None or answers in before.evidence:
        return None
    evidence = [part for part in before.evidence if part.source != "answers"] + [answers]
    after = gates.improves(evidence, live_id, gates.ANSWER_QUESTIONS, settings).model_copy(
        update={"reserve": before.reserve, "disagreement": before.disagreement}
    )
    return release, [after if gate is before else gate for gate in report]
