"""Expiry, holds and pruning."""

from datetime import UTC, datetime, timedelta

import pytest

from spred_reid.catalog import releases, tables
from spred_reid.common.errors import ConflictError
from spred_reid.service.privacy import legal_holds, retention
from support import (
    backdate,
    column,
    delete_crop,
    load_labels,
    noise,
    put,
    reopen,
    stored,
)


def test_old_crops_expire_unless_a_hold_is_in_force(anywhere):
    old = (datetime.now(UTC) - timedelta(days=3)).isoformat()
    times = [old, old, old, None, "2999-01-01", None]
    for n, time in enumerate(times, start=1):
        put(
            anywhere,
            {f"{n}.png": noise(n)},
            batch="b",
            captured_at=time,
            track=str(min(n, 2) if n < 4 else n),
        )
    for crop_id in (4, 5):
        backdate(anywhere, tables.crops, id=crop_id)
    load_labels(anywhere, "file,identity\n1.png,Kim")
    assert retention.apply(anywhere) == 0

    installation = reopen(anywhere, retention_days=2)
    assert legal_holds.hold(installation, [2], None, case="17", reason="theft", days=1).crops == 2
    with pytest.raises(ConflictError, match="Hold 1"):
        delete_crop(installation, 3)
    assert (retention.apply(installation), [crop.crop_id for crop in stored(installation)]) == (
        3,
        [2, 3, 6],
    )
    assert column(installation, tables.identities.c.name) == []
    backdate(installation, tables.holds, "expires_at")
    assert retention.apply(installation) == 2
    assert b"".join(map(installation.blobs.get, installation.blobs.listing())) == noise(6)


def test_old_releases_are_pruned_but_not_the_live_one_or_its_parent(retrained):
    installation = reopen(retrained, keep_releases=1)
    assert retention.prune(installation) == []
    with installation.database.write() as connection:
        releases.amend(connection, 2, parent_id=None)
    assert retention.prune(installation) == [1]
    assert set(column(installation, tables.embeddings.c.release_id)) == {2}
