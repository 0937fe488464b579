"""People, as the labels that stand make them up."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from typing import Literal

from sqlalchemy import Connection, Select, exists, func, insert, select, update

from spred_reid.catalog import labels as labelling
from spred_reid.catalog import scope
from spred_reid.catalog.batches import TRAINABLE
from spred_reid.catalog.labels import CURRENT, LABELLED
from spred_reid.catalog.tables import batches, crops, identities, labels, renames, sites
from spred_reid.common.errors import ConflictError, NotFoundError
from spred_reid.common.names import alike


@dataclass(frozen=True)
class Identity:
    id: int
    site_id: int
    site: str
    name: str
    automatic: bool
    """Whether nobody chose its name."""
    held_out: bool


@dataclass(frozen=True)
class Change:
    at: datetime
    author: str
    cause: labelling.Cause | Literal["rename"]
    crop_id: int | None
    before: str | None
    after: str | None


_IDENTITIES = select(
    identities.c.id,
    identities.c.site_id,
    sites.c.name,
    identities.c.name,
    identities.c.automatic,
    identities.c.held_out,
).join(sites)
_ITS = (labels.c.identity_id == identities.c.id) & (labels.c.id == CURRENT)
_IN_USE = exists().select_from(LABELLED).where(_ITS)


def get(connection: Connection, site: str, name: str) -> Identity:
    query = scope.by_site(connection, _IDENTITIES, sites.c.id)
    query = query.where(sites.c.name == site)
    if row := connection.execute(query.where(identities.c.name == name)).first():
        return Identity(*row)
    everyone = {row[3]: row for row in connection.execute(query)}
    match alike(name, everyone):
        case [spelling]:
            return Identity(*everyone[spelling])
        case []:
            raise NotFoundError(
                f"Nobody at {site!r} is called {name!r}. GET /identities lists who is."
            )
        case several:
            choices = " or ".join(map(ascii, several))
            raise ConflictError(f"Several names at {site!r} look like {name!r}. Write {choices}.")


def names_in_use(connection: Connection) -> list[tuple[str, str]]:
    """Return the site and the name of everyone who has a crop, oldest first."""
    query = scope.by_site(connection, _IDENTITIES, sites.c.id).where(_IN_USE)
    return [(row[2], row[3]) for row in connection.execute(query.order_by(identities.c.id))]


def named(connection: Connection, names: Collection[str]) -> list[Identity]:
    """Return those who have a crop and one of these names, at any site."""
    query = scope.by_site(connection, _IDENTITIES, sites.c.id).order_by(identities.c.id)
    rows = connection.execute(query.where(identities.c.name.in_(names), _IN_USE))
    return [Identity(*row) for row in rows]


def of_crop(connection: Connection, crop_id: int) -> Identity | None:
    current = select(CURRENT).select_from(crops).where(crops.c.id == crop_id).scalar_subquery()
    query = _IDENTITIES.join(labels, labels.c.identity_id == identities.c.id)
    row = connection.execute(query.where(labels.c.id == current)).first()
    return Identity(*row) if row else None


def page(
    connection: Connection, *, site: str | None, containing: str, after: int, limit: int
) -> list[Identity]:
    """Those who have a crop, oldest first."""
    query = scope.by_site(connection, _IDENTITIES, sites.c.id).where(
        identities.c.id > after, _IN_USE
    )
    if site:
        query = query.where(sites.c.name == site)
    if containing:
        query = query.where(identities.c.name.icontains(containing, autoescape=True))
    return [Identity(*r) for r in connection.execute(query.order_by(identities.c.id).limit(limit))]


def members(connection: Connection, ids: Collection[int]) -> dict[int, list[tuple[int, int]]]:
    """For each identity, the (crop id, camera id) that is labelled of each of its tracks."""
    found: dict[int, list[tuple[int, int]]] = {identity_id: [] for identity_id in ids}
    query = select(labels.c.identity_id, crops.c.id, crops.c.camera_id).select_from(LABELLED)
    query = query.where(labels.c.identity_id.in_(ids), labels.c.id == CURRENT)
    for identity_id, crop_id, camera_id in connection.execute(query.order_by(crops.c.id)):
        found[identity_id].append((crop_id, camera_id))
    return found


def held_out_counts(connection: Connection) -> dict[str, tuple[int, int]]:
    """For each site: the held-out people in batches that train, and those in two cameras."""
    seen_by: Select[int] = (
        select(func.count(crops.c.camera_id.distinct()))
        .select_from(LABELLED.join(batches))
        .where(_ITS, TRAINABLE)
    )
    query = select(sites.c.name, seen_by.scalar_subquery()).join_from(identities, sites)
    query = scope.by_site(connection, query, sites.c.id)
    own = scope.by_site(connection, select(sites.c.name), sites.c.id)
    counts = dict.fromkeys(connection.scalars(own.order_by("name")), (0, 0))
    for site, cameras in connection.execute(query.where(identities.c.held_out)):
        counts[site] = counts[site][0] + (cameras > 0), counts[site][1] + (cameras > 1)
    return counts


def add(connection: Connection, site_id: int, name: str | None = None, **values: bool) -> str:
    """Make a new identity, and give its name. Without one, it is given a number."""
    if name is not None:
        _free(connection, site_id, name)
    else:
        numbers = count((connection.scalar(select(func.max(identities.c.id))) or 0) + 1)
        names = (f"person-{number}" for number in numbers)
        name = next(name for name in names if not labelling.identity_id(connection, site_id, name))
        values["automatic"] = True
    labelling.add_identities(connection, site_id, [name], **values)
    return name


def add_unnamed(connection: Connection, site_id: int) -> int:
    """Make a new identity with an automatic name, and give its id."""
    query = select(identities.c.id).filter_by(site_id=site_id, name=add(connection, site_id))
    return int(connection.execute(query).scalar_one())


def rename(connection: Connection, identity: Identity, name: str, author: str) -> None:
    if name != identity.name:
        _free(connection, identity.site_id, name, but=identity.name)
        _change(connection, identity.id, name=name, automatic=False)
        values = {"identity_id": identity.id, "before": identity.name, "after": name}
        connection.execute(insert(renames).values(**values, author=author))


def hold_out(connection: Connection, ids: Collection[int]) -> None:
    for identity_id in ids:
        _change(connection, identity_id, held_out=True)


def history(connection: Connection, identity: Identity, limit: int) -> list[Change]:
    """Newest first."""
    old, new = identities.alias("old"), identities.alias("new")
    said = labels.c
    relabelled = (
        select(said.created_at, said.author, said.cause, said.crop_id, old.c.name, new.c.name)
        .outerjoin_from(labels, old, old.c.id == said.previous_id)
        .outerjoin(new, new.c.id == said.identity_id)
        .where((said.identity_id == identity.id) | (said.previous_id == identity.id))
        .order_by(said.id.desc())
    )
    changes = [Change(*row) for row in connection.execute(relabelled.limit(limit))]
    for row in connection.execute(select(renames).filter_by(identity_id=identity.id)):
        changes.append(Change(row.created_at, row.author, "rename", None, row.before, row.after))
    return sorted(changes, key=lambda change: change.at, reverse=True)[:limit]


def _free(connection: Connection, site_id: int, name: str, but: str | None = None) -> None:
    """Take a name from an identity that is left with no crops; one that has any keeps it."""
    others = {other for other in labelling.names_at(connection, site_id) if other != but}
    for held in alike(name, others):
        holder = identities.c.site_id == site_id, identities.c.name == held
        if connection.scalar(select(identities.c.id).where(*holder, _IN_USE)):
            raise ConflictError(f"Someone is already called {held!r}. Merge, or choose another.")
        holder_id = connection.execute(select(identities.c.id).where(*holder)).scalar_one()
        _change(connection, holder_id, name=f"{held} (former, {holder_id})")


def _change(connection: Connection, identity_id: int, **values: object) -> None:
    connection.execute(update(identities).where(identities.c.id == identity_id).values(values))
