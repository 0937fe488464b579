"""Carry revoked keys and legal holds across a restore. The audit log is the record of them."""

import json
from datetime import datetime

from sqlalchemy import Connection

from spred_reid.catalog import clock, counters, deletion, holds, journal, keys
from spred_reid.catalog.keys import ApiKey
from spred_reid.common.times import now


class Decisions:
    """The revocations and holds that an audit log records."""

    def __init__(self, log: Connection) -> None:
        self._revocations = list(journal.of_actions(log, "key revoked"))
        self._holds = {r.details["hold"]: r for r in journal.of_actions(log, "held", "lifted")}

    def unrecorded(self, catalogue: Connection, actor: str) -> list[journal.Draft]:
        """Return records for the decisions that a catalogue has and the log has lost."""
        found: list[tuple[str, dict[str, object]]] = [
            ("key revoked", {"name": key.name, "key": key.id})
            for key in keys.every(catalogue)
            if key.revoked_at and not self._revocation(key)
        ]
        for row in holds.every(catalogue):
            if row["id"] not in self._holds:
                terms = {name: row[name] for name in ("case", "reason", "author")}
                held = {"hold": row["id"], "crops": holds.crops_of(catalogue, row["id"])}
                found.append(("held", held | terms | {"until": str(row["expires_at"])}))
        return [
            (now().isoformat(), actor, action, json.dumps(details | {"recovered": True}))
            for action, details in found
        ]

    def apply(self, catalogue: Connection) -> list[str]:
        """Bring a restored catalogue into line, and return warnings about holds that fall short."""
        for key in keys.every(catalogue):
            if not key.revoked_at and (record := self._revocation(key)):
                keys.revoke(catalogue, key.name, datetime.fromisoformat(record.at))
        present, warnings = {row["id"] for row in holds.every(catalogue)}, []
        for hold_id, record in self._holds.items():
            if record.action == "lifted" and hold_id in present:
                holds.lift(catalogue, hold_id)
            elif record.action == "held" and hold_id not in present:
                warnings += _hold_again(catalogue, record)
        counters.advance(catalogue, {"holds": max(self._holds, default=0)})
        return warnings

    def _revocation(self, key: ApiKey) -> journal.Record | None:
        # A restore can free a name for a new key, so the id must match if the record has one.
        for record in self._revocations:
            if record.details["name"] == key.name and record.details.get("key", key.id) == key.id:
                return record
        return None


def _hold_again(catalogue: Connection, record: journal.Record) -> list[str]:
    details, until = record.details, datetime.fromisoformat(record.details["until"])
    if present := sorted(deletion.fingerprints(catalogue, details["crops"])):
        holds.add(
            catalogue,
            present,
            id=details["hold"],
            created_at=datetime.fromisoformat(record.at),
            case=details["case"],
            reason=details["reason"],
            author=details.get("author", record.actor),
            expires_at=until,
        )
    if (absent := len(details["crops"]) - len(present)) and until > clock.trusted(catalogue).at:
        return [
            f"Hold {details['hold']} covers {absent} crops that are not in this backup. "
            "Keep what the restore replaced for as long as the hold lasts."
        ]
    return []
