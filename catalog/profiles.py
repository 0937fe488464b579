"""What each release has learned about searching each site, and which crops to learn it from."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select

from spred_reid.catalog.tables import cameras, crops, embeddings, profiles, sites, tombstones
from spred_reid.catalog.tracks import track_key


@dataclass(frozen=True)
class Fitted:
    id: int
    site: str
    created_at: datetime
    change: int
    """The catalogue's last change before the fit."""
    crops: int
    calibration: dict[str, Any] | None


_FITTED = select(
    *(sites.c.name if f.name == "site" else profiles.c[f.name] for f in fields(Fitted))
).join_from(profiles, sites)


def of_release(connection: Connection, release_id: int) -> dict[str, Fitted]:
    rows = connection.execute(_FITTED.where(profiles.c.release_id == release_id))
    return {fitted.site: fitted for fitted in (Fitted(*row) for row in rows)}


def contents(connection: Connection, profile_id: int) -> tuple[bytes | None, list[int]]:
    """Return a profile's arrays, if it has any, and the ids of its cohort's crops."""
    query = select(profiles.c.arrays, profiles.c.cohort).where(profiles.c.id == profile_id)
    arrays, cohort = connection.execute(query).first() or (None, [])
    return arrays, cohort


def replace(connection: Connection, release_id: int, site: str, **values: object) -> None:
    site_id = connection.scalar(select(sites.c.id).where(sites.c.name == site))
    connection.execute(delete(profiles).filter_by(release_id=release_id, site_id=site_id))
    connection.execute(insert(profiles).values(release_id=release_id, site_id=site_id, **values))


def drop(connection: Connection, *, keep: Collection[int]) -> None:
    connection.execute(delete(profiles).where(profiles.c.release_id.not_in(keep)))


def added_since(connection: Connection, release_id: int, site: str, change: int) -> int:
    """Count the crops of a site that have become searchable since a change."""
    query = select(func.count()).select_from(embeddings.join(crops).join(cameras).join(sites))
    new = embeddings.c.release_id == release_id, embeddings.c.change > change
    return connection.execute(query.where(*new, sites.c.name == site)).scalar_one()


def removed_since(connection: Connection, change: int) -> int:
    return connection.execute(select(func.count()).where(tombstones.c.change > change)).scalar_one()


def newest_tracks(
    connection: Connection, release_id: int, camera_id: int, most: int
) -> list[tuple[int, int]]:
    """Return the track key and the id of each crop of a camera's newest searchable tracks."""
    key = track_key(crops)
    searchable = select(key).join_from(crops, embeddings)
    searchable = searchable.where(
        crops.c.camera_id == camera_id, embeddings.c.release_id == release_id
    )
    last = func.max(crops.c.captured_at).desc().nulls_last(), func.max(crops.c.id).desc()
    newest = searchable.group_by(key).order_by(*last).limit(most).correlate(None)
    query = searchable.add_columns(crops.c.id).where(key.in_(newest))
    return [(track, crop_id) for track, crop_id in connection.execute(query)]
