"""Read, export and verify the audit log."""

from collections.abc import Iterator

from pydantic import BaseModel

from spred_reid.catalog import journal
from spred_reid.catalog.tables import MAX_ID
from spred_reid.common import names
from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.sheets.sheets import write_sheet
from spred_reid.service.audit_writer import Action
from spred_reid.service.installation import Installation


class Verified(BaseModel):
    intact: bool
    records: int
    hash: str
    """The last record's hash. Note it elsewhere, since whoever can write the store can redo it."""
    broken_at: int | None
    lost: int
    """How many records are known to have been lost with an earlier journal."""


def stated(case: str | None, reason: str | None) -> dict[str, str]:
    """Return the case and the reason that were given, each as one line."""
    lines = {"case": " ".join((case or "").split()), "reason": " ".join((reason or "").split())}
    return {what: names.clean(line, what) for what, line in lines.items() if line}


def purpose(installation: Installation, case: str | None, reason: str | None) -> dict[str, str]:
    """Return why someone searches or exports, and refuse if that is required but not given."""
    why = stated(case, reason)
    if installation.settings.require_reason and why.keys() != {"case", "reason"}:
        raise InvalidInputError("This installation requires a `case` and a `reason`. Give both.")
    return why


def list_records(
    installation: Installation, *, before: int, limit: int, actor: str | None, action: Action | None
) -> list[journal.Record]:
    actor = actor and names.clean(actor, "actor")
    with installation.journal.read() as connection:
        return journal.records(
            connection, before=before or MAX_ID, limit=limit, actor=actor, action=action
        )


def export(installation: Installation) -> Iterator[str]:
    installation.record("exported", what="audit log")
    with installation.journal.read() as connection:
        yield from write_sheet(journal.audit.c.keys(), journal.rows(connection))


def verify(installation: Installation) -> Verified:
    with installation.journal.read() as connection:
        length, last, broken_at = journal.verify(connection)
        # Records after a break in the chain may have been changed, and so prove nothing.
        restores = () if broken_at else journal.of_actions(connection, "restored")
        lost = sum(record.details.get("lost_records", 0) for record in restores)
    return Verified(
        intact=broken_at is None, records=length, hash=last, broken_at=broken_at, lost=lost
    )
