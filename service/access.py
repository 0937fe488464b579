"""API keys."""

from spred_reid.catalog import keys, names
from spred_reid.catalog.keys import Holder, Role
from spred_reid.service.installation import Installation


def create_key(installation: Installation, name: str, role: Role) -> str:
    """The new key, which cannot be shown again."""
    with installation.database.write() as connection:
        return keys.create(connection, names.clean(name, "key name"), role)


def authenticate(installation: Installation, key: str) -> Holder | None:
    with installation.database.read() as connection:
        return keys.holder(connection, key)
