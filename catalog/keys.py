"""API keys. Only their hashes are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import Connection, bindparam, delete, insert, select

from spred_reid.catalog.errors import InvalidInputError
from spred_reid.catalog.tables import api_keys, now, sessions

Role = Literal["admin", "investigator", "annotator", "camera", "auditor"]

SESSION = timedelta(hours=12)

_HOLDERS = select(api_keys.c.id, api_keys.c.name, api_keys.c.role)
_HOLDER = _HOLDERS.where(api_keys.c.digest == bindparam("digest"))


@dataclass(frozen=True)
class Holder:
    id: int
    name: str
    role: Role


def create(connection: Connection, name: str, role: Role) -> str:
    if connection.scalar(select(api_keys.c.id).where(api_keys.c.name == name)):
        raise InvalidInputError(f"A key named {name!r} exists already. Choose another name.")
    key = f"spred_{secrets.token_urlsafe(32)}"
    connection.execute(insert(api_keys).values(name=name, role=role, digest=_digest(key)))
    return key


def holder(connection: Connection, key: str) -> Holder | None:
    row = connection.execute(_HOLDER, {"digest": _digest(key)}).first()
    return Holder(*row) if row else None


def any_before(connection: Connection, time: datetime) -> bool:
    """Whether the installation was in use by then."""
    return bool(
        connection.scalar(select(api_keys.c.id).where(api_keys.c.created_at < time).limit(1))
    )


def open_session(connection: Connection, holder: Holder) -> str:
    connection.execute(delete(sessions).where(sessions.c.created_at < now() - SESSION))
    token = secrets.token_urlsafe(32)
    connection.execute(insert(sessions).values(key_id=holder.id, digest=_digest(token)))
    return token


def session_holder(connection: Connection, token: str) -> Holder | None:
    query = _HOLDERS.join(sessions).where(
        sessions.c.digest == _digest(token), sessions.c.created_at >= now() - SESSION
    )
    row = connection.execute(query).first()
    return Holder(*row) if row else None


def close_session(connection: Connection, token: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.digest == _digest(token)))


def _digest(key: str) -> bytes:
    # A key is 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(key.encode()).digest()
