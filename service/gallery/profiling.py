"""Keep each site's search profile and verdict fitted to the crops that the site has now."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import timedelta
from functools import cache, partial, reduce
from itertools import batched
from operator import or_

import numpy as np
from sqlalchemy import Connection

from spred_reid.catalog import cameras, profiles, releases
from spred_reid.catalog.profiles import Fitted
from spred_reid.catalog.releases import Release
from spred_reid.common.progress import Meter, Report, quiet
from spred_reid.common.times import now
from spred_reid.indexer.context import time_calibration
from spred_reid.indexer.context.profile import Profile
from spred_reid.indexer.index import Filter, Index, Rows
from spred_reid.service.gallery.backfill import Backfill
from spred_reid.service.gallery.live import Gallery
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts

_TURNOVER = 0.2  # the share of a site's crops that may come or go before it is fitted again
_MOST_AGE = timedelta(hours=12)
_TRACKS, _TRACKS_PER_CAMERA = 20_000, (200, 2000)
_FRAMES, _TRACKS_AT_ONCE = 6, 500
_COHORT = 2000


def catch_up(installation: Installation, report: Report = quiet) -> None:
    """Return once everything stored so far is searchable, even if the release changes meanwhile."""
    done = None
    while True:
        with installation.database.read() as connection:
            live = releases.live(connection)
        if live is None or live.id == done:
            return
        Backfill(installation, live).run(report)
        refresh(installation, live, cache(partial(_load_index, installation, live.id)), report)
        done = live.id


def refresh(
    installation: Installation,
    release: Release,
    index: Callable[[], Index],
    report: Report = quiet,
    *,
    every_site: bool = False,
) -> None:
    """Fit the sites that have changed enough since their last fit.

    `index` gives the release's index, up to date. It is not called unless there is work to do.
    """
    database = installation.database
    with database.lock(f"profiles-{release.id % 8}"):
        change = database.head().change
        with database.read() as connection:
            fitted = profiles.of_release(connection, release.id)
            due = {
                site: camera_ids
                for site, camera_ids in cameras.ids_by_site(connection).items()
                if every_site or _is_due(connection, release.id, site, fitted.get(site))
            }
        for site, camera_ids in due.items():
            values = _fit(installation, release, index(), camera_ids, report)
            with database.write() as connection:
                profiles.replace(connection, release.id, site, change=change, **values)


def _is_due(connection: Connection, release_id: int, site: str, fitted: Fitted | None) -> bool:
    if fitted is None or abs(now() - fitted.created_at) > _MOST_AGE:
        return True
    added = profiles.added_since(connection, release_id, site, fitted.change)
    removed = min(profiles.removed_since(connection, fitted.change), fitted.crops)
    return added + removed > _TURNOVER * fitted.crops


def _fit(
    installation: Installation,
    release: Release,
    index: Index,
    camera_ids: Sequence[int],
    report: Report,
) -> dict[str, object]:
    most = int(np.clip(_TRACKS // len(camera_ids), *_TRACKS_PER_CAMERA))
    with installation.database.read() as connection:
        keys = [
            k for i in camera_ids for k in profiles.newest_tracks(connection, release.id, i, most)
        ]
    parts = [index.frames(np.array(part), _FRAMES) for part in batched(keys, _TRACKS_AT_ONCE)]
    if not any(parts):
        return {"crops": 0, "cohort": []}
    frames, site = reduce(or_, parts), Filter(camera_ids)
    profile = Profile.fit(frames, artifacts.travel(installation, release))
    cohort = _one_of_some_tracks(frames)
    meter = Meter(report, "Calibrating the verdict", len(cohort))
    calibration = profile and time_calibration.calibrate(index, site, profile, cohort, meter)
    return {
        "crops": index.search(frames.vectors[0].astype(np.float32), 1, site).searched,
        "arrays": profile and profile.to_bytes(),
        "cohort": cohort.crop_ids.tolist() if calibration else [],
        "calibration": calibration and asdict(calibration),
    }


def _one_of_some_tracks(frames: Rows) -> Rows:
    frames = frames[np.random.default_rng(0).permutation(len(frames))]
    firsts = np.unique(frames.track_keys, return_index=True)[1]
    return frames[np.random.default_rng(0).permutation(firsts)[:_COHORT]]


def _load_index(installation: Installation, release_id: int) -> Index:
    return Gallery(installation, release_id).index
