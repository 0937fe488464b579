"""Expire old crops and delete the weights of old releases."""

import time
from datetime import datetime, timedelta

import structlog

from spred_reid.catalog import deletion, expiry, holds, packs, releases, updates
from spred_reid.common.times import now
from spred_reid.service.gallery.backfill import drop_vectors
from spred_reid.service.installation import Installation
from spred_reid.service.privacy import clock, ledger, legal_holds
from spred_reid.service.storage import image_store
from spred_reid.service.updates.inputs.baselines import Baselines

_ABANDONED = timedelta(hours=1)  # A pack that no row has claimed by then never will be.
_PAUSE = 0.12  # seconds: just over SQLite's longest wait between tries, so other writers get a turn
_WARN_FOR = timedelta(days=3)  # so that a warning from Friday is still there on Monday


def apply(installation: Installation) -> int:
    """Expire crops and prune releases, and return the number of crops that expired.

    Nothing is done while another process is doing it, and no crop expires after a clock jump.
    """
    with installation.database.lock("retention", wait=False) as got:
        if not got:
            return 0
        with installation.database.write() as connection:
            packs.abandon(connection, now() - _ABANDONED)
        count, at = 0, clock.advance(installation)
        if days := installation.settings.retention_days:
            if at:
                count = _expire(installation, at, timedelta(days=days))
            else:
                structlog.get_logger().warning("expiry paused", cause=clock.warning(installation))
        prune(installation)
    return count


def prune(installation: Installation, *, tainted: bool = False) -> list[int]:
    """Delete the weights of old releases, or of those that learned from someone since erased.

    The live release always stays. Its parent and the gates' baselines are never pruned for age.
    All reports stay.
    """
    with installation.database.write() as connection:
        live, whole = releases.live(connection), [r for r in releases.every(connection) if r.files]
        doomed = (
            [r for r in whole if r.tainted]
            if tainted
            else whole[: -installation.settings.keep_releases]
        )
        spared = {live.id} if live else set()
        if live and not tainted:
            baselines = Baselines.of(connection, releases.lineage(connection, live))
            spared |= {live.parent_id or 0, *baselines.ids}
        pruned = [release.id for release in doomed if release.id not in spared]
        for release in (release for release in doomed if release.id in pruned):
            packs.mark_stale(connection, [file["blob"] for file in release.files.values()])
            releases.strip(connection, release.id)
    if pruned:
        installation.record("pruned", releases=pruned)
        drop_vectors(installation, keep={release.id for release in whole} - set(pruned))
    image_store.sweep(installation)
    return pruned


def pause(installation: Installation) -> str | None:
    """Say why expiry is paused. With retention off and no holds, the clock does not matter."""
    if (jump := clock.warning(installation)) and not installation.settings.retention_days:
        return jump if legal_holds.list_holds(installation) else None
    return jump


def warnings(installation: Installation) -> list[str]:
    """Return what `/status` should say of this machine's clock and of the cameras' clocks."""
    found = [jump] if (jump := pause(installation)) else []
    if not (days := installation.settings.retention_days):
        return found
    with installation.database.read() as connection:
        found += [
            f"The newest crop of camera {camera!r} at {site!r} is dated {captured:%Y-%m-%d}, which "
            "is implausible, so such crops expire by their arrival. Check the camera's clock."
            for site, camera, captured in expiry.wild_cameras(connection, timedelta(days=days))
        ]
        found += [
            f"Crops of camera {camera!r} at {site!r} were older than SPRED_RETENTION_DAYS when "
            "they arrived, and have expired. Unless that was old footage, check the camera's clock."
            for site, camera in expiry.late_since(connection, now() - _WARN_FOR)
        ]
    return found


def _expire(installation: Installation, at: datetime, retention: timedelta) -> int:
    database, after, count = installation.database, 0, 0
    while True:
        # Crops are found without holding writers up, then checked again in case a hold has come.
        with database.read() as connection:
            found = expiry.expired(connection, at, retention, after=after, limit=ledger.CHUNK)
        if not found:
            break
        if not count:
            installation.record("expired", before=at - retention)
        with database.write() as connection:
            crop_ids = holds.without(connection, found, at)
            if deletion.in_scratch(connection, crop_ids) and not updates.is_running(connection):
                updates.invalidate_scratch(connection)
            expiry.note_late(connection, crop_ids, at, retention)
            deletion.remove(connection, crop_ids)
        after, count = found[-1], count + len(crop_ids)
        time.sleep(_PAUSE)
    if count:
        ledger.purge(installation)
    return count
