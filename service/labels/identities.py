"""Browse the people who have been labelled; rename, merge and split them."""

from collections.abc import Sequence

from pydantic import BaseModel
from sqlalchemy import Connection

from spred_reid.catalog import crop_sets, crops, identities, statements
from spred_reid.catalog.crops import Crop
from spred_reid.catalog.identities import Change, Identity
from spred_reid.catalog.labels import Why
from spred_reid.common import names
from spred_reid.common.errors import ConflictError, InvalidInputError
from spred_reid.service.installation import Installation

_SAMPLE_CROPS = 3
_HISTORY = 100


class Summary(BaseModel):
    id: int
    site: str
    name: str
    held_out: bool
    tracks: int
    cameras: int
    sample_crop_ids: list[int]
    """The ids of a few of their crops."""


class Detail(Summary):
    crops: list[Crop]
    """One of each track."""
    next: int | None
    """Pass this as `after` for more crops; null when there are none."""
    history: list[Change]


def list_identities(
    installation: Installation, *, site: str | None, containing: str, after: int, limit: int
) -> list[Summary]:
    site, containing = site and names.clean(site, "site"), containing.strip()
    containing = containing and names.clean(containing, "name")
    with installation.database.read() as connection:
        found = identities.page(
            connection, site=site, containing=containing, after=after, limit=limit
        )
        members = identities.members(connection, [identity.id for identity in found])
    return [_summary(identity, members[identity.id]) for identity in found]


def show(
    installation: Installation, site: str, name: str, *, after: int = 0, limit: int = 100
) -> Detail:
    with installation.database.read() as connection:
        identity = _get(connection, site, name)
        members = identities.members(connection, [identity.id])[identity.id]
        later = [crop_id for crop_id, _ in members if crop_id > after]
        shown = crops.describe(connection, later[:limit])
        return Detail(
            **vars(_summary(identity, members)),
            crops=[shown[crop_id] for crop_id in sorted(shown)],
            next=later[limit - 1] if later[limit:] else None,
            history=identities.history(connection, identity, _HISTORY),
        )


def rename(installation: Installation, site: str, name: str, new: str) -> Detail:
    new = names.clean(new, "identity")
    with installation.database.write() as connection:
        identity = _present(connection, site, name)
        statements.rename(connection, identity, new, installation.actor)
        installation.record("labelled", renamed=identity.id)
    return show(installation, site, new)


def merge(installation: Installation, site: str, name: str, into: str) -> Detail:
    with installation.database.write() as connection:
        source, target = _present(connection, site, name), _present(connection, site, into)
        if source == target:
            raise InvalidInputError(f"Both names are {source.name!r}. Name someone else.")
        crop_id, _ = identities.members(connection, [target.id])[target.id][0]
        statements.merge(connection, source, target, Why(installation.actor, "merge"))
        installation.record("labelled", merged=source.id, into=target.id)
        into = _name_of(connection, crop_id)
    return show(installation, site, into)


def split(
    installation: Installation, site: str, name: str, crop_ids: Sequence[int], new: str | None
) -> Detail:
    """Give some crops' tracks to a new identity, which is named automatically unless `new`."""
    new = names.clean(new, "identity") if new else None
    with installation.database.write() as connection:
        source = _owner(connection, site, name, crop_ids)
        statements.split(connection, source, crop_ids, new, installation.actor)
        installation.record("labelled", split=source.id, crops=crop_ids)
        new = _name_of(connection, crop_ids[0])
    return show(installation, site, new)


def remove(installation: Installation, site: str, name: str, crop_ids: Sequence[int]) -> Detail:
    """Take some crops' tracks out of an identity. The answers that put them there are withdrawn."""
    with installation.database.write() as connection:
        _owner(connection, site, name, crop_ids)
        statements.label(
            connection,
            [(crop_id, None) for crop_id in crop_ids],
            Why(installation.actor, "removal"),
        )
        installation.record("labelled", unlabelled=crop_ids)
    return show(installation, site, name)


def _get(connection: Connection, site: str, name: str) -> Identity:
    return identities.get(connection, names.clean(site, "site"), names.clean(name, "identity"))


def _present(connection: Connection, site: str, name: str) -> Identity:
    """Return an identity that has tracks. A stale page may name one that no longer does."""
    identity = _get(connection, site, name)
    if identities.members(connection, [identity.id])[identity.id]:
        return identity
    if heir := crop_sets.merged_into(connection, identity.id):
        raise ConflictError(f"{identity.name!r} was merged into {heir!r}. Use that name.")
    raise ConflictError(f"{identity.name!r} has no crops left. Name someone who has.")


def _name_of(connection: Connection, crop_id: int) -> str:
    """An automatic name that was just given yields to a chosen one that an answer links it to."""
    return str(crops.describe(connection, [crop_id])[crop_id].identity)


def _owner(connection: Connection, site: str, name: str, crop_ids: Sequence[int]) -> Identity:
    identity, found = _get(connection, site, name), crops.describe(connection, crop_ids)
    if not crop_ids:
        raise InvalidInputError("No crop is chosen. Choose at least one.")
    for crop_id in crop_ids:
        crop = found.get(crop_id)
        if crop is None or (crop.site, crop.identity) != (identity.site, identity.name):
            raise ConflictError(f"Crop {crop_id} is not one of {name!r}'s. Look at them again.")
    return identity


def _summary(identity: Identity, members: Sequence[tuple[int, int]]) -> Summary:
    by_camera = {camera_id: crop_id for crop_id, camera_id in members}
    varied = dict.fromkeys([*by_camera.values(), *(crop_id for crop_id, _ in members)])
    return Summary(
        **vars(identity),
        tracks=len(members),
        cameras=len(by_camera),
        sample_crop_ids=list(varied)[:_SAMPLE_CROPS],
    )
