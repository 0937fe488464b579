"""Releases, their ancestry, and which one is live."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from itertools import batched
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, Table, bindparam, delete, func, insert, literal, select, update

from spred_reid.catalog.database import PER_STATEMENT, read_head
from spred_reid.catalog.tables import (
    MAX_ID,
    anchors,
    batches,
    crops,
    head,
    release_batches,
    release_crops,
    releases,
    reserved_crops,
    sites,
)
from spred_reid.common.errors import NotFoundError

Verdict = Literal["passed", "rejected", "unproven"]


class Known(NamedTuple):
    """The ids of the newest label and pair that an update knew of."""

    labels_through: int
    pairs_through: int


@dataclass(frozen=True)
class Release:
    id: int
    parent_id: int | None
    teacher_id: int | None
    tainted: bool
    update_id: int
    created_at: datetime
    verdict: Verdict
    recipe: str
    backbone: str
    origin: str | None
    training_seconds: float
    precision: str
    old_share: float
    inputs_digest: str
    files: dict[str, dict[str, str]]
    gates: list[dict[str, Any]]
    site_scores: dict[str, float]
    camera_scores: dict[str, float]
    camera_checks: dict[str, dict[str, Any]]
    shifts: list[dict[str, Any]]
    calibration: dict[str, Any] | None


_RELEASES = select(*(releases.c[field.name] for field in fields(Release)))


def find(connection: Connection, **values: object) -> Release | None:
    row = connection.execute(_RELEASES.filter_by(**values).limit(1)).first()
    return Release(*row) if row else None


def get(connection: Connection, release_id: int) -> Release:
    if 0 < release_id <= MAX_ID and (release := find(connection, id=release_id)):
        return release
    raise NotFoundError(f"There is no release {release_id}. `spred-reid releases list` shows them.")


def live(connection: Connection) -> Release | None:
    release_id = read_head(connection).release_id
    return get(connection, release_id) if release_id else None


def newest(connection: Connection) -> Release | None:
    row = connection.execute(_RELEASES.order_by(releases.c.id.desc()).limit(1)).first()
    return Release(*row) if row else None


def ids(connection: Connection) -> Sequence[int]:
    return connection.scalars(select(releases.c.id)).all()


def last_to_learn(connection: Connection, release_ids: Collection[int]) -> dict[str, int]:
    """Return for each site the newest of these releases that took crops from it."""
    query = select(sites.c.name, func.max(release_batches.c.release_id)).group_by(sites.c.name)
    query = query.select_from(release_batches.join(batches).join(sites))
    return dict(
        connection.execute(query.where(release_batches.c.release_id.in_(release_ids))).all()
    )


def every(connection: Connection) -> list[Release]:
    return [Release(*row) for row in connection.execute(_RELEASES.order_by(releases.c.id))]


def lineage(connection: Connection, release: Release | None) -> list[Release]:
    """Return a release and its ancestors, newest first."""
    line = []
    while release:
        line.append(release)
        release = get(connection, release.parent_id) if release.parent_id else None
    return line


def add(connection: Connection, crop_ids: Sequence[int], known: Known, **values: object) -> Release:
    """Register a release with the crops that it took as input, less any deleted since."""
    release_id = connection.execute(insert(releases).returning(releases.c.id), values).scalar_one()
    _list_crops(connection, release_crops, release_id, crop_ids)
    its_batches = (
        select(release_crops.c.release_id, crops.c.batch_id, *map(literal, known))
        .join(crops)
        .where(release_crops.c.release_id == release_id)
        .distinct()
    )
    columns = ["release_id", "batch_id", *Known._fields]
    connection.execute(insert(release_batches).from_select(columns, its_batches))
    return get(connection, release_id)


def reserve(connection: Connection, release_id: int, crop_ids: Sequence[int]) -> None:
    """Record the crops that were kept out of a release's training."""
    _list_crops(connection, reserved_crops, release_id, crop_ids)


def amend(connection: Connection, release_id: int, **values: object) -> None:
    """Change what is known about a release. Its files and inputs never change."""
    connection.execute(update(releases).where(releases.c.id == release_id).values(values))


def strip(connection: Connection, release_id: int) -> None:
    """Forget a release's weights. Its report and the list of crops that it took are kept."""
    amend(connection, release_id, files={}, inputs_digest="")
    connection.execute(delete(anchors).where(anchors.c.release_id == release_id))


def trained_on(connection: Connection, crop_ids: Sequence[int]) -> list[int]:
    """Return the unpruned releases that learned from any of the crops, even through a teacher."""
    query = select(release_crops.c.release_id).distinct()
    parts = (
        query.where(release_crops.c.crop_id.in_(chunk))
        for chunk in batched(crop_ids, PER_STATEMENT)
    )
    taught = {release_id for part in parts for release_id in connection.scalars(part)}
    whole = []
    descent = select(releases.c.id, releases.c.teacher_id, releases.c.files).order_by("id")
    for release_id, teacher_id, files in connection.execute(descent) if taught else ():
        if release_id in taught or teacher_id in taught:
            taught.add(release_id)
            whole += [release_id] if files else []
    return whole


def taint(connection: Connection, release_ids: Collection[int]) -> None:
    connection.execute(update(releases).where(releases.c.id.in_(release_ids)).values(tainted=True))


def add_anchors(
    connection: Connection, release_id: int, vectors: Sequence[bytes], owners: Mapping[int, int]
) -> None:
    """Store a release's anchors. `owners` maps each crop id to the number of its anchor.

    An anchor is left out if one of its crops has been deleted in the meantime.
    """
    ours = release_crops.c.release_id == release_id
    present = set(connection.scalars(select(release_crops.c.crop_id).where(ours)))
    stored = {
        crop_id
        for chunk in batched(owners, PER_STATEMENT)
        for crop_id in connection.scalars(select(crops.c.id).where(crops.c.id.in_(chunk)))
    }
    kept = set(range(len(vectors))) - {owners[crop_id] for crop_id in owners.keys() - stored}
    rows = [{"crop": crop_id, "anchor": owners[crop_id]} for crop_id in owners.keys() & present]
    if kept and rows:
        connection.execute(
            update(release_crops).where(ours, release_crops.c.crop_id == bindparam("crop")), rows
        )
        connection.execute(
            insert(anchors),
            [{"release_id": release_id, "number": n, "vectors": vectors[n]} for n in kept],
        )


def anchors_of(connection: Connection, release_id: int) -> Sequence[bytes]:
    query = select(anchors.c.vectors).where(anchors.c.release_id == release_id)
    return connection.scalars(query.order_by(anchors.c.number)).all()


def crop_count(connection: Connection, release_id: int) -> int:
    """Count the stored crops that a release took as input."""
    query = select(func.count()).where(release_crops.c.release_id == release_id)
    return connection.execute(query).scalar_one()


def was_live(connection: Connection, release_id: int) -> bool:
    """Return whether a release is live now, or ever has been."""
    return bool(connection.scalar(select(releases.c.was_live).where(releases.c.id == release_id)))


def make_live(connection: Connection, release_id: int) -> None:
    connection.execute(update(head).values(release_id=release_id))
    amend(connection, release_id, was_live=True)


def _list_crops(
    connection: Connection, table: Table, release_id: int, crop_ids: Sequence[int]
) -> None:
    for chunk in batched(crop_ids, PER_STATEMENT):
        present = select(literal(release_id), crops.c.id).where(crops.c.id.in_(chunk))
        connection.execute(insert(table).from_select(["release_id", "crop_id"], present))
