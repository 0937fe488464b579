"""Keep crops out of training and the gates, and let them back in.

An admin sets aside a whole batch, with whatever is uploaded to it later. A rollback sets aside
only the crops that the abandoned release added. The two are stored apart, so that undoing a
rollback never undoes an admin's decision. `batches.TRAINABLE` honours both.
"""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Select, delete, func, insert, select, update

from spred_reid.catalog import releases
from spred_reid.catalog.batches import ROLLED_BACK, SET_ASIDE
from spred_reid.catalog.releases import Release
from spred_reid.catalog.tables import (
    batches,
    crops,
    release_crops,
    rolled_back_crops,
    scratch_crops,
    sites,
)


@dataclass(frozen=True)
class BatchPart:
    """A number of crops from one batch."""

    batch: str
    site: str
    crops: int


def whole_batch(connection: Connection, batch_id: int) -> None:
    connection.execute(update(batches).filter_by(id=batch_id).values(set_aside=True))


def let_batch_in(connection: Connection, batch_id: int) -> None:
    """Let all of a batch train again, whether an admin or a rollback set it aside."""
    connection.execute(update(batches).filter_by(id=batch_id).values(set_aside=False))
    _let_in(connection, select(crops.c.id).where(crops.c.batch_id == batch_id))


def added_by(connection: Connection, release: Release) -> list[BatchPart]:
    """Count by batch the crops that a release took and none of its ancestors did."""
    return _by_batch(connection, _is_added_by(connection, release))


def roll_back(connection: Connection, release: Release) -> None:
    """Set aside the crops that `added_by` counts."""
    added = select(crops.c.id).where(_is_added_by(connection, release), ~ROLLED_BACK)
    connection.execute(insert(rolled_back_crops).from_select(["crop_id"], added))


def undo_rollback(connection: Connection, release: Release) -> None:
    """Let in the crops that a release is built on, where it was a rollback that set them aside."""
    _let_in(connection, _taken_by([each.id for each in releases.lineage(connection, release)]))


def count(connection: Connection) -> int:
    """Count the crops that could train if they were let in."""
    query = select(func.count()).select_from(crops.join(batches))
    return connection.execute(query.where(batches.c.use != "search", SET_ASIDE)).scalar_one()


def in_release(connection: Connection, release_id: int) -> list[BatchPart]:
    """Count by batch the crops that a release took and that are now set aside."""
    return _by_batch(connection, SET_ASIDE & crops.c.id.in_(_taken_by([release_id])))


def in_scratch(connection: Connection) -> list[BatchPart]:
    """Count by batch the crops that an update is working with and that are now set aside."""
    return _by_batch(connection, SET_ASIDE & crops.c.id.in_(select(scratch_crops.c.crop_id)))


def _taken_by(release_ids: Collection[int]) -> Select[int]:
    return select(release_crops.c.crop_id).where(release_crops.c.release_id.in_(release_ids))


def _is_added_by(connection: Connection, release: Release) -> ColumnElement[bool]:
    ancestors = [each.id for each in releases.lineage(connection, release)[1:]]
    taken_before = _taken_by(ancestors).where(release_crops.c.crop_id == crops.c.id).exists()
    return crops.c.id.in_(_taken_by([release.id])) & ~taken_before


def _by_batch(connection: Connection, condition: ColumnElement[bool]) -> list[BatchPart]:
    query = (
        select(batches.c.name, sites.c.name, func.count())
        .select_from(crops.join(batches).join(sites))
        .where(condition)
        .group_by(batches.c.id, sites.c.id)
        .order_by(batches.c.id)
    )
    return [BatchPart(*row) for row in connection.execute(query)]


def _let_in(connection: Connection, crop_ids: Select[int]) -> None:
    connection.execute(delete(rolled_back_crops).where(rolled_back_crops.c.crop_id.in_(crop_ids)))
