"""Damage each store in each way, and recover by doing only what the commands say."""

import re
import shutil
import sqlite3
import tarfile
from contextlib import closing

import pytest
from sqlalchemy import text

from recovery_support import audit_log, damage, everything, files_in, opened, run
from spred_reid.catalog import journal
from spred_reid.service.access import audit
from support import (
    ask,
    noise,
    problems,
    put,
)

STORES = ["catalog.db", "journal.db", "blobs"]


def obey(place, said, **stores):
    """Do the first thing that a message asks for, with real files for its placeholders."""
    if moved := re.search(r"[Mm]ove (/\S+) away", said):
        return shutil.move(moved[1], place / "moved-away")
    files = {"BACKUP": place / "backup.tar", "COPY": place / "journal-copy.db"}
    arguments = re.search(r"`spred-reid ([^`]+)`", said)[1].split()
    ran = run(place / "home", *(files.get(argument, argument) for argument in arguments), **stores)
    assert ran.succeeded, ran.said
    return None


@pytest.mark.parametrize(
    "way", ["missing", "empty", "a bad page", "a bad first page", "stale", "foreign"]
)
@pytest.mark.parametrize("store", STORES)
def test_following_the_messages_brings_everything_back(place, store, way):
    home = place / "home"
    with opened(home) as installation:
        before, log = everything(installation), audit_log(installation)
    damage(place, store, way)
    files = files_in(home / "blobs")

    diagnosis = run(home, "doctor")
    # The note of who owns the files is made again from the catalogue, so its loss is no loss.
    assert diagnosis.succeeded == ((store, way) == ("blobs", "a bad first page")), diagnosis.said
    assert files_in(home / "blobs") == files
    for _ in range(2):
        if not diagnosis.succeeded:
            obey(place, diagnosis.said)
            diagnosis = run(home, "doctor")

    assert diagnosis.succeeded, diagnosis.said
    with opened(home) as installation:
        assert everything(installation) == before
        assert audit_log(installation)[: len(log)] == log
        assert (audit.verify(installation).intact, audit.verify(installation).lost) == (True, 0)
        best = ask(installation, noise(2)).matches[0].crop_id
        assert best == before["crops"][-1].crop_id
        assert put(installation, {"new.png": noise(99)}).crop_ids == [best + 1]
    assert not any(noise(1) in path.read_bytes() for path in home.glob("blobs/crops/*/*"))
    if (store, way) == ("blobs", "foreign"):
        assert files_in(place / "moved-away") == files


def empty_database(installation):
    with installation.database.begin() as connection:
        connection.execute(text("DROP SCHEMA public CASCADE; CREATE SCHEMA public"))


def drop_journal(installation):
    with installation.journal.begin() as connection:
        journal.metadata.drop_all(connection)


def empty_bucket(installation):
    for key in ["owner.json", *installation.blobs.listing()]:
        installation.blobs.delete(key)


def rot_bucket(installation):
    for key in list(installation.blobs.listing()):
        installation.blobs.put(key, b"rotten")


@pytest.mark.slow
@pytest.mark.parametrize("harm", [empty_database, drop_journal, empty_bucket, rot_bucket])
def test_following_the_messages_brings_a_cluster_back(place, cluster, harm):
    home = place / "home"
    with opened(home) as embedded:
        before, log = everything(embedded), audit_log(embedded)
    assert run(home, "move", **cluster).succeeded
    shutil.rmtree(home)
    with opened(home, **cluster) as installation:
        harm(installation)

    diagnosis = run(home, "doctor", **cluster)
    assert not diagnosis.succeeded
    if harm is empty_database:  # The journal went with it, and the manual puts that back first.
        assert run(home, "journal", "restore", place / "journal-copy.db", **cluster).succeeded
    obey(place, diagnosis.said, **cluster)

    diagnosis = run(home, "doctor", **cluster)
    assert diagnosis.succeeded, diagnosis.said
    with opened(home, **cluster) as installation:
        assert everything(installation) == before
        assert audit_log(installation)[: len(log)] == log
        assert ask(installation, noise(2)).matches[0].crop_id == before["crops"][-1].crop_id


@pytest.mark.parametrize("way", ["missing", "a bad page", "a bad first page", "stale"])
@pytest.mark.parametrize("store", STORES)
def test_a_whole_restore_works_whatever_is_damaged(place, store, way):
    home = place / "home"
    with opened(home) as installation:
        before = everything(installation)
    with tarfile.open(place / "backup.tar") as archive:
        archive.extract("journal.db", place, filter="data")
    with closing(sqlite3.connect(place / "journal.db")) as connection:
        log = connection.execute("SELECT * FROM audit").fetchall()
    damage(place, store, way)

    ran = run(home, "restore", place / "backup.tar")

    assert ran.succeeded, ran.said
    with opened(home) as installation:
        after, verified = everything(installation), audit.verify(installation)
        assert (after["keys"], after["holds"]) == (before["keys"], before["holds"])
        assert (audit_log(installation)[: len(log)], problems(installation)) == (log, [])
    # The three records since the backup went with the journal, and that is not hidden.
    assert verified.lost == (3 if store == "journal.db" else 0)
    assert ("3 records" in run(home, "audit", "verify").said) == (store == "journal.db")
    ledger_is_lost = store == "journal.db" and way != "a bad page"
    assert (after["images"] != before["images"], "erasures" in ran.said) == (ledger_is_lost,) * 2


@pytest.mark.parametrize("store", ["journal.db", "blobs"])
def test_without_any_backup_one_can_go_on_with_the_catalogue(place, store):
    with opened(place / "home") as installation:
        before = everything(installation)
    damage(place, store, "missing")
    assert "spred-reid accept-losses" in run(place / "home", "doctor").said
    assert run(place / "home", "accept-losses", place / "kept.tar").succeeded
    with opened(place / "home") as installation:
        assert everything(installation) == before | ({"images": {}} if store == "blobs" else {})
