"""API keys. Only their hashes are stored."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, bindparam, insert, select

from spred_reid.catalog.errors import InvalidInputError
from spred_reid.catalog.tables import api_keys

Role = Literal["admin", "investigator", "annotator", "camera", "auditor"]

_HOLDER = select(api_keys.c.name, api_keys.c.role).where(api_keys.c.digest == bindparam("digest"))


@dataclass(frozen=True)
class Holder:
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


def _digest(key: str) -> bytes:
    # A key is 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(key.encode()).digest()
