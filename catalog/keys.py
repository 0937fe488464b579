"""API keys and browser sessions. Only their hashes are stored."""

import hashlib
import secrets
from collections.abc import Mapping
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
    """The only ones that it may see, if it is limited."""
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


def revoke(connection: Connection, name: str) -> None:
    query = update(api_keys).where(api_keys.c.name == name).values(revoked_at=now())
    if not connection.execute(query).rowcount:
        raise NotFoundError(f"There is no key named {name!r}. `spred-reid keys list` shows them.")


def revoked(connection: Connection) -> dict[bytes, datetime]:
    query = select(api_keys.c.digest, api_keys.c.revoked_at).where(
        api_keys.c.revoked_at.is_not(None)
    )
    return dict(connection.execute(query).all())


def revoke_again(connection: Connection, times: Mapping[bytes, datetime]) -> None:
    """So that a restore brings no revoked key back."""
    for digest, time in times.items():
        connection.execute(update(api_keys).filter_by(digest=digest).values(revoked_at=time))


def find_valid(connection: Connection, key: str) -> ApiKey | None:
    """If the key is valid."""
    row = connection.execute(_BY_DIGEST, {"digest": _digest(key)}).first()
    return found if row and (found := ApiKey(*row)).valid else None


def any_before(connection: Connection, time: datetime) -> bool:
    """Whether the installation was in use by then."""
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
