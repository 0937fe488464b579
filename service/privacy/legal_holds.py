"""Legal holds, which keep crops from expiring and from being erased."""

from collections.abc import Sequence
from datetime import timedelta

from spred_reid.catalog import batches, crop_sets, deletion, holds
from spred_reid.catalog.holds import Hold
from spred_reid.common import names
from spred_reid.common.errors import InvalidInputError
from spred_reid.common.times import now
from spred_reid.service.crops import browse
from spred_reid.service.installation import Installation
from spred_reid.service.privacy import clock

MAX_HOLD_DAYS = 3650


def hold(
    installation: Installation,
    crop_ids: Sequence[int],
    batch: str | None,
    *,
    case: str,
    reason: str,
    days: int,
) -> Hold:
    """Put a hold on some crops and their tracks, or on the crops that are in a batch now."""
    if bool(crop_ids) == bool(batch):
        raise InvalidInputError("A hold is on crops or on a batch. Give one of them.")
    case, reason = names.clean(case, "case"), names.clean(reason, "reason")
    browse.describe(installation, crop_ids)
    # After a jump, either time may be the right one. The later keeps the hold from ending early.
    start = max(now(), clock.believed(installation))
    with installation.database.write() as connection:
        if batch:
            kept = crop_sets.of_batch(connection, batches.get(connection, batch).id)
        else:
            kept = crop_sets.with_their_tracks(connection, crop_ids)
        if not (present := sorted(deletion.fingerprints(connection, list(kept)))):
            raise InvalidInputError("There is no crop there to hold. Name some.")
        until, author = start + timedelta(days=days), installation.actor
        hold_id = holds.add(
            connection, present, case=case, reason=reason, author=author, expires_at=until
        )
        installation.record(
            "held", hold=hold_id, crops=present, until=until, case=case, reason=reason
        )
        return next(found for found in holds.in_force(connection, start) if found.id == hold_id)


def list_holds(installation: Installation) -> list[Hold]:
    at = clock.believed(installation)
    with installation.database.read() as connection:
        return holds.in_force(connection, at)


def lift(installation: Installation, hold_id: int) -> None:
    with installation.database.write() as connection:
        holds.lift(connection, hold_id)
        installation.record("lifted", hold=hold_id)
