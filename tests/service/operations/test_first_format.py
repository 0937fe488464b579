"""Homes, backups and journals of the first released format keep their meaning."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from recovery_support import (
    FIRST_FORMAT,
    everything,
    opened,
    run,
    unpack_first_format,
)
from spred_reid.catalog import tables
from spred_reid.common.times import now
from spred_reid.service.operations import backup
from support import (
    column,
    delete_crop,
    problems,
    stored,
)


def test_a_home_of_the_first_format_migrates_whole_and_takes_its_older_backups(tmp_path):
    home = unpack_first_format(tmp_path / "home")
    for command in (["doctor"], ["keys", "list"]):
        assert "spred-reid migrate" in run(home, *command).said
    assert run(home, "migrate", "--backup", tmp_path / "before.tar").succeeded
    with opened(home) as installation, opened(tmp_path / "other") as other:
        assert not backup.migrate(installation, tmp_path / "unneeded.tar")
        assert (len(stored(installation)), problems(installation)) == (47, [])
        backup.restore(other, tmp_path / "before.tar")
        assert everything(other) == everything(installation)
        delete_crop(installation, 40)
        before = everything(installation)
        for file in (tmp_path / "before.tar", Path(shutil.copy(FIRST_FORMAT, tmp_path))):
            backup.restore(installation, file)
            assert (everything(installation), problems(installation)) == (before, [])


@pytest.mark.parametrize("sites_with_held_out_people", [1, 2])
def test_a_pooled_calibration_stays_only_if_it_was_one_sites(tmp_path, sites_with_held_out_people):
    home, pooled = unpack_first_format(tmp_path / "home"), {"people": 31, "lines": [[0.1, 0.2]]}
    with closing(sqlite3.connect(home / "catalog.db")) as catalogue, catalogue:
        (name,) = catalogue.execute("SELECT name FROM sites WHERE id = 1").fetchone()
        catalogue.execute("INSERT INTO sites (id, created_at, name) VALUES (9, '2027-01-01', 'x')")
        catalogue.execute("UPDATE identities SET held_out = 1, site_id = 1")
        if sites_with_held_out_people == 2:
            catalogue.execute("CREATE TEMP TABLE twin AS SELECT * FROM identities LIMIT 1")
            catalogue.execute("UPDATE twin SET id = 99, site_id = 9")
            catalogue.execute("INSERT INTO identities SELECT * FROM twin")
        catalogue.execute("UPDATE releases SET calibration = ?", [json.dumps(pooled)])
    assert run(home, "migrate", "--backup", tmp_path / "before.tar").succeeded
    with opened(home) as installation:
        kept = column(installation, tables.releases.c.calibration)[0]
    assert kept == ({name: pooled} if sites_with_held_out_people == 1 else None)


def test_a_journal_of_the_first_format_keeps_its_meaning(tmp_path):
    old, home = unpack_first_format(tmp_path / "old"), tmp_path / "new"
    with closing(sqlite3.connect(old / "catalog.db")) as catalogue:
        query = "SELECT fingerprint, created_at FROM crops WHERE id IN (40, 41) ORDER BY id"
        (erased, arrived), (sent_again, _) = catalogue.execute(query)
    with closing(sqlite3.connect(old / "journal.db")) as ledger, ledger:
        entries = [(erased, arrived), (sent_again, "2001-01-01 00:00:00.000000")]
        ledger.executemany("INSERT INTO erasures (hash, at) VALUES (?, ?)", entries)
        number, last = ledger.execute("SELECT length, hash FROM journal").fetchone()
        record = (str(number + 1), now().isoformat(), "me", "key revoked", '{"name":"camera"}')
        last = hashlib.sha256("\n".join([last, *record]).encode()).hexdigest()
        ledger.execute("INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?)", [*record, last])
        ledger.execute("UPDATE journal SET length = length + 1, hash = ?", [last])
    home.mkdir()
    shutil.copy(old / "journal.db", home)

    assert run(home, "restore", FIRST_FORMAT).succeeded
    with opened(home) as installation:
        assert {40, 41} & {crop.crop_id for crop in stored(installation)} == {41}
        assert everything(installation)["keys"] == [("camera", False)]
