"""Keep each site's search profile and verdict fitted to the crops that the site has now."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from itertools import chain

import numpy as np
from sqlalchemy import Connection

from spred_reid.catalog import cameras, embeddings, profiles, releases
from spred_reid.catalog.profiles import Fitted
from spred_reid.catalog.releases import Release
from spred_reid.common.progress import Meter, Report, quiet
from spred_reid.common.times import now
from spred_reid.indexer.context import time_calibration
from spred_reid.indexer.context.profile import Profile
from spred_reid.indexer.index import Rows, spread_over
from spred_reid.service.gallery.backfill import Backfill
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts

_TURNOVER = 0.2  # the share of a site's crops that may come or go before it is fitted again
_MOST_AGE = timedelta(hours=12)
_TRACKS, _TRACKS_PER_CAMERA = 20_000, (200, 2000)
_FRAMES = 8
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
        refresh(installation, live, report)
        done = live.id


def refresh(
    installation: Installation,
    release: Release,
    report: Report = quiet,
    *,
    every_site: bool = False,
) -> None:
    """Fit the sites that have changed enough since their last fit."""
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
            values = _fit(installation, release, site, camera_ids, report)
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
    site: str,
    camera_ids: Sequence[int],
    report: Report,
) -> dict[str, object]:
    most = int(np.clip(_TRACKS // len(camera_ids), *_TRACKS_PER_CAMERA))
    with installation.database.read() as connection:
        crops = profiles.added_since(connection, release.id, site, 0)
        newest = (profiles.newest_tracks(connection, release.id, i, most) for i in camera_ids)
        keys, crop_ids = np.array(sorted(chain(*newest)), np.int64).reshape(-1, 2).T
        _, starts, lengths = np.unique(keys, return_index=True, return_counts=True)
        thinned = crop_ids[spread_over(starts, starts + lengths, _FRAMES)]
        block = embeddings.of_crops(connection, release.id, thinned.tolist())
    frames = Rows(*block) if block else None
    if not (frames and (profile := Profile.fit(frames, artifacts.travel(installation, release)))):
        return {"crops": crops, "cohort": []}
    cohort = _one_of_some_tracks(frames)
    meter = Meter(report, "Calibrating the verdict", len(cohort))
    calibration = time_calibration.calibrate(frames, len(crop_ids), profile, cohort, meter)
    return {
        "crops": crops,
        "arrays": profile.to_bytes(),
        "cohort": cohort.crop_ids.tolist() if calibration else [],
        "calibration": calibration and asdict(calibration),
    }


def _one_of_some_tracks(frames: Rows) -> Rows:
    frames = frames[np.random.default_rng(0).permutation(len(frames))]
    firsts = np.unique(frames.track_keys, return_index=True)[1]
    return frames[np.random.default_rng(0).permutation(firsts)[:_COHORT]]
