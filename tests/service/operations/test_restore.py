"""A restore keeps what was decided since its backup: revocations, holds and erasures."""

import shutil

import pytest

from recovery_support import audit_log, hold, opened, run
from spred_reid.catalog import tables
from spred_reid.service.access import api_keys, audit
from spred_reid.service.labels import identities
from spred_reid.service.operations import backup
from spred_reid.service.privacy import erasure, legal_holds
from spred_reid.service.privacy.targets import Target
from support import (
    backdate,
    load_labels,
    noise,
    open_installation,
    problems,
    put,
    stored,
)


@pytest.mark.parametrize("way", ["by hand", "by command", "onto a cluster"])
def test_on_a_new_machine_the_journal_keeps_keys_revoked_and_ids_unused(tmp_path, way, request):
    with opened(tmp_path / "old") as old:
        key = api_keys.create_key(old, "leaver", "admin")
        put(old, {"a.png": noise(1)})
        backup.backup(old, tmp_path / "a.tar")
        api_keys.revoke_key(old, "leaver")
        hold(old, 1)
        assert put(old, {"b.png": noise(2)}).crop_ids == [2]
    (home := tmp_path / "new").mkdir()
    stores = request.getfixturevalue("cluster") if way == "onto a cluster" else {}
    if way == "by hand":
        shutil.copy(tmp_path / "old/journal.db", home)
    else:
        with opened(home, **stores) as tried:
            api_keys.create_key(tried, "made to try the new machine", "admin")
        assert run(tmp_path / "old", "journal", "backup", tmp_path / "copy.db").succeeded
        assert run(home, "journal", "restore", tmp_path / "copy.db", **stores).succeeded

    assert run(home, "restore", tmp_path / "a.tar", **stores).succeeded
    with opened(home, **stores) as new:
        assert api_keys.authenticate(new, key) is None
        assert put(new, {"c.png": noise(3)}).crop_ids == [3]
        assert (hold(new, 3).id, len(legal_holds.list_holds(new)), problems(new)) == (2, 2, [])


def test_a_restore_keeps_the_holds_made_since_and_not_those_lifted(anywhere, tmp_path):
    put(anywhere, {f"{n}.png": noise(n) for n in range(3)})
    backdate(anywhere, tables.crops, days=40)
    lifted = hold(anywhere, 1)
    backup.backup(anywhere, tmp_path / "a.tar")
    legal_holds.lift(anywhere, lifted.id)
    held = hold(anywhere, 2, *put(anywhere, {"new.png": noise(9)}).crop_ids)

    settings = anywhere.settings.model_dump() | {"retention_days": 30}
    restored = backup.restore(open_installation(**settings), tmp_path / "a.tar")

    assert [(h.id, h.crops, h.expires_at) for h in legal_holds.list_holds(anywhere)] == [
        (held.id, 1, held.expires_at)
    ]
    assert [crop.crop_id for crop in stored(anywhere)] == [2]
    assert [f"Hold {held.id}" in warning for warning in restored.warnings] == [True]


def test_audit_logs_that_have_diverged_are_both_kept(place):
    with opened(place / "home") as installation:
        theirs = {tuple(row[1:5]) for row in audit_log(installation)}
    with opened(place / "stale") as installation:
        installation.record("viewed", crops=[1])
        ours = {tuple(row[1:5]) for row in audit_log(installation)}
    for _ in range(2):
        assert run(place / "stale", "journal", "restore", place / "journal-copy.db").succeeded
    assert run(place / "stale", "restore", place / "backup.tar").succeeded
    with opened(place / "stale") as installation:
        merged = [tuple(row[1:5]) for row in audit_log(installation)]
        assert audit.verify(installation).intact
    assert (ours | theirs <= set(merged), len(set(merged))) == (True, len(merged))


@pytest.mark.parametrize("hours", [1, -1])
def test_an_erasure_takes_what_came_before_it_whatever_the_clock_said(anywhere, tmp_path, hours):
    def meet(name):
        put(anywhere, {"a.png": noise(1)})
        load_labels(anywhere, f"file,identity\na.png,{name}")

    def shift_clock(by):
        for table in (tables.crops, tables.identities):
            backdate(anywhere, table, days=-by / 24)

    meet("Kim")
    put(anywhere, {"b.png": noise(2)})
    load_labels(anywhere, "file,identity\nb.png,Kim")
    shift_clock(hours)
    backup.backup(anywhere, tmp_path / "before.tar")
    load_labels(anywhere, "file,identity\nb.png,Lee")
    assert erasure.erase(anywhere, Target(identity="Kim")).crops == 1
    assert [(crop.file, crop.identity) for crop in stored(anywhere)] == [("b.png", "Lee")]

    meet("Kim")
    shift_clock(hours)
    backup.backup(anywhere, tmp_path / "after.tar")
    backup.restore(anywhere, tmp_path / "after.tar")
    assert [crop.identity for crop in stored(anywhere)] == ["Lee", "Kim"]
    backup.restore(anywhere, tmp_path / "before.tar")
    assert [(crop.file, crop.identity) for crop in stored(anywhere)] == [("b.png", None)]


def test_someone_given_an_erased_name_later_keeps_it_through_a_restore(empty, tmp_path):
    put(empty, {"a.png": noise(1), "b.png": noise(2)})
    load_labels(empty, "file,identity\na.png,Lee\nb.png,Kim")
    erasure.erase(empty, Target(identity="Kim"))
    identities.rename(empty, "default", "Lee", "Kim")
    backup.backup(empty, tmp_path / "a.tar")
    backup.restore(empty, tmp_path / "a.tar")
    assert [crop.identity for crop in stored(empty)] == ["Kim"]
