"""API keys and browser sessions. Only their hashes are stored."""

import hashlib
import secrets
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from spred_reid.catalog.tables import api_keys, sessions
from spred_reid.common.errors import InvalidInputError, NotFoundError
from spred_reid.common.times import now

Role = Literal["admin", "investigator", "annotator", "camera", "auditor"]
SESSION = timedelta(hours=12)


@dataclass(frozen=True)
class ApiKey:
    id: int
    name: str
    role: Role
    sites: list[str] | None
    """The only sites that the key may see, or None if it may see all."""
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None

    @property
    def valid(self) -> bool:
        return not self.revoked_at and (not self.expires_at or now() < self.expires_at)


_KEYS = select(*(api_keys.c[field.name] for field in fields(ApiKey)))
_BY_DIGEST = _KEYS.where(api_keys.c.digest == bindparam("digest"))


def create(connection: Connection, name: str, **values: object) -> str:
    # A revoked key keeps its name, so that a name in the audit log means one key.
    if connection.scalar(select(api_keys.c.id).where(api_keys.c.name == name)):
        raise InvalidInputError(f"A key named {name!r} exists already. Choose another name.")
    key = f"spred_{secrets.token_urlsafe(32)}"
    connection.execute(insert(api_keys).values(name=name, digest=_digest(key), **values))
    return key


def every(connection: Connection) -> list[ApiKey]:
    return [ApiKey(*row) for row in connection.execute(_KEYS.order_by(api_keys.c.id))]


def revoke(connection: Connection, name: str, at: datetime | None = None) -> int:
    """Revoke the key of that name, and return its id."""
    query = update(api_keys).where(api_keys.c.name == name).values(revoked_at=at or now())
    key_id: int | None = connection.scalar(query.returning(api_keys.c.id))
    if key_id is None:
        raise NotFoundError(f"There is no key named {name!r}. `spred-reid keys list` shows them.")
    return key_id


def find_valid(connection: Connection, key: str) -> ApiKey | None:
    """Return the record of a key, unless it is unknown, expired or revoked."""
    row = connection.execute(_BY_DIGEST, {"digest": _digest(key)}).first()
    return found if row and (found := ApiKey(*row)).valid else None


def any_before(connection: Connection, time: datetime) -> bool:
    """Return whether any key was made before then, which shows that the installation was in use."""
    return any(api_key.created_at < time for api_key in every(connection))


def open_session(connection: Connection, api_key: ApiKey) -> str:
    connection.execute(delete(sessions).where(sessions.c.created_at < now() - SESSION))
    token = secrets.token_urlsafe(32)
    connection.execute(insert(sessions).values(key_id=api_key.id, digest=_digest(token)))
    return token


def of_session(connection: Connection, token: str) -> ApiKey | None:
    query = _KEYS.join(sessions).where(
        sessions.c.digest == _digest(token), sessions.c.created_at >= now() - SESSION
    )
    row = connection.execute(query).first()
    return found if row and (found := ApiKey(*row)).valid else None


def close_session(connection: Connection, token: str) -> None:
    connection.execute(delete(sessions).where(sessions.c.digest == _digest(token)))


def _digest(key: str) -> bytes:
    # A key is 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(key.encode(errors="replace")).digest()
