"""API keys, and the browser sessions that they open."""

from spred_reid.catalog import keys, names
from spred_reid.catalog.errors import ForbiddenError
from spred_reid.catalog.keys import Holder, Role
from spred_reid.service.installation import Installation


def create_key(installation: Installation, name: str, role: Role) -> str:
    """The new key, which cannot be shown again."""
    with installation.database.write() as connection:
        return keys.create(connection, names.clean(name, "key name"), role)


def authenticate(installation: Installation, key: str) -> Holder | None:
    with installation.database.read() as connection:
        return keys.holder(connection, key)


def sign_in(installation: Installation, key: str) -> str:
    """A token that stands for the key for some hours, so that no browser keeps the key itself."""
    if not (holder := authenticate(installation, key.strip())):
        raise ForbiddenError("That key is unknown. Check it, or ask an admin for a new one.")
    with installation.database.write() as connection:
        return keys.open_session(connection, holder)


def resume(installation: Installation, token: str) -> Holder | None:
    with installation.database.read() as connection:
        return keys.session_holder(connection, token)


def sign_out(installation: Installation, token: str) -> None:
    with installation.database.write() as connection:
        keys.close_session(connection, token)
