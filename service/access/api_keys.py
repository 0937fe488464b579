"""API keys, and the browser sessions that they open."""

from collections.abc import Sequence
from datetime import timedelta

from spred_reid.catalog import keys
from spred_reid.catalog.keys import ApiKey, Role
from spred_reid.common import names
from spred_reid.common.errors import ForbiddenError, InvalidInputError
from spred_reid.common.times import now
from spred_reid.service.installation import Installation


def create_key(
    installation: Installation,
    name: str,
    role: Role,
    *,
    sites: Sequence[str] = (),
    days: float | None = None,
) -> str:
    """Make a key and return it. Only its hash is stored, so it cannot be shown again."""
    if sites and role in {"admin", "auditor"}:
        raise InvalidInputError(f"An {role} oversees every site. Leave the sites out.")
    name, own = names.clean(name, "key name"), sorted({names.clean(site, "site") for site in sites})
    terms = {
        "role": role,
        "sites": own or None,
        "expires_at": days and now() + timedelta(days=days),
    }
    with installation.database.write() as connection:
        key = keys.create(connection, name, **terms)
        installation.record("key created", name=name, **terms)
    return key


def list_keys(installation: Installation) -> list[ApiKey]:
    with installation.database.read() as connection:
        return keys.every(connection)


def revoke_key(installation: Installation, name: str) -> None:
    with installation.database.write() as connection:
        name = names.clean(name, "key name")
        # A restore reads this record, so that it brings no revoked key back.
        installation.record("key revoked", name=name, key=keys.revoke(connection, name))


def authenticate(installation: Installation, key: str) -> ApiKey | None:
    with installation.database.read() as connection:
        return keys.find_valid(connection, key)


def sign_in(installation: Installation, key: str) -> str:
    """Return a token that stands for the key for some hours, so that no browser keeps the key."""
    if not (api_key := authenticate(installation, key.strip())):
        raise ForbiddenError(
            "That key is unknown, expired or revoked. Check it, or ask an admin for a new one."
        )
    installation.used_by(api_key.name).record("signed in")
    with installation.database.write() as connection:
        return keys.open_session(connection, api_key)


def resume(installation: Installation, token: str) -> ApiKey | None:
    with installation.database.read() as connection:
        return keys.of_session(connection, token)


def sign_out(installation: Installation, token: str) -> None:
    with installation.database.write() as connection:
        keys.close_session(connection, token)
