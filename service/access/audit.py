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
    """The last record's. Note it elsewhere: someone who can write the store can redo the chain."""
    broken_at: int | None


def stated(case: str | None, reason: str | None) -> dict[str, str]:
    """Those that are given, each as one line."""
    lines = {"case": " ".join((case or "").split()), "reason": " ".join((reason or "").split())}
    return {what: names.clean(line, what) for what, line in lines.items() if line}


def purpose(installation: Installation, case: str | None, reason: str | None) -> dict[str, str]:
    """Why someone searches or exports, which the installation may insist on."""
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
    return Verified(intact=broken_at is None, records=length, hash=last, broken_at=broken_at)
