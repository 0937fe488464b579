"""Let old crops and old releases go, and hold on to the crops that must stay."""

import time
from datetime import timedelta

from spred_reid.catalog import deletion, expiry, holds, packs, releases, updates
from spred_reid.common.times import now
from spred_reid.service.gallery.backfill import drop_vectors
from spred_reid.service.installation import Installation
from spred_reid.service.privacy import ledger
from spred_reid.service.storage import image_store

_ABANDONED = timedelta(hours=1)  # after which a pack that no row has claimed never will be
_PAUSE = 0.12  # seconds: just over SQLite's longest wait between tries, so other writers get a turn


def apply(installation: Installation) -> int:
    """Expire crops and prune releases, unless another process is at it. Gives the crops expired."""
    with installation.database.lock("retention", wait=False) as got:
        if not got:
            return 0
        with installation.database.write() as connection:
            packs.abandon(connection, now() - _ABANDONED)
        count = _expire(installation)
        prune(installation)
    return count


def prune(installation: Installation, *, tainted: bool = False) -> list[int]:
    """Delete the weights of old releases, or of those that learned from someone since erased.

    The live release always stays, and for age so does its parent. Their reports all stay.
    """
    with installation.database.write() as connection:
        live, whole = releases.live(connection), [r for r in releases.every(connection) if r.files]
        doomed = (
            [r for r in whole if r.tainted]
            if tainted
            else whole[: -installation.settings.keep_releases]
        )
        spared = {live.id, None if tainted else live.parent_id} if live else set()
        pruned = [release.id for release in doomed if release.id not in spared]
        for release in (release for release in doomed if release.id in pruned):
            packs.mark_stale(connection, [file["blob"] for file in release.files.values()])
            releases.strip(connection, release.id)
    if pruned:
        installation.record("pruned", releases=pruned)
        drop_vectors(installation, keep={release.id for release in whole} - set(pruned))
    image_store.sweep(installation)
    return pruned


def _expire(installation: Installation) -> int:
    if not (days := installation.settings.retention_days):
        return 0
    database, cutoff, after, count = installation.database, now() - timedelta(days=days), 0, 0
    while True:
        # Found without holding writers up, then checked again in case a hold has come.
        with database.read() as connection:
            if not (found := expiry.expired(connection, cutoff, after=after, limit=ledger.CHUNK)):
                break
        if not count:
            installation.record("expired", before=cutoff)
        with database.write() as connection:
            crop_ids = holds.without(connection, found)
            if deletion.in_scratch(connection, crop_ids) and not updates.is_running(connection):
                updates.invalidate_scratch(connection)
            deletion.remove(connection, crop_ids)
        after, count = found[-1], count + len(crop_ids)
        time.sleep(_PAUSE)
    if count:
        ledger.purge(installation)
    return count


def warnings(installation: Installation) -> list[str]:
    """Return what `/status` should warn of."""
    return []
