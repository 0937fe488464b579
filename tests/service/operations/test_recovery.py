"""Damage each store in each way, and recover by doing only what the commands say."""

import hashlib
import re
import shlex
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest
from sqlalchemy import text
from typer.testing import CliRunner

from spred_reid.app.api import create_app
from spred_reid.app.cli import cli
from spred_reid.catalog import journal, tables
from spred_reid.common.errors import ReidError
from spred_reid.common.times import now
from spred_reid.service.access import api_keys, audit
from spred_reid.service.gallery import backfill
from spred_reid.service.labels import identities
from spred_reid.service.operations import backup
from spred_reid.service.privacy import erasure, legal_holds
from spred_reid.service.privacy.targets import Target
from spred_reid.service.settings import Settings
from spred_reid.service.storage import image_store
from support import (
    ask,
    backdate,
    delete_crop,
    load_labels,
    noise,
    open_installation,
    problems,
    put,
    stored,
)

ROOT = Path(__file__).parents[3]
FIRST_FORMAT = ROOT / "tests/stores/0001.tar.xz"
STORES = ["catalog.db", "journal.db", "blobs"]


class Ran(NamedTuple):
    succeeded: bool
    said: str


def run(home, *arguments, **settings):
    settings |= {"home": home, "device": "cpu"}
    environment = {f"SPRED_{name.upper()}": str(value) for name, value in settings.items()}
    result = CliRunner().invoke(cli, list(map(str, arguments)), env=environment)
    if not isinstance(result.exception, ReidError | SystemExit | None):
        raise result.exception
    refusal = str(result.exception) if isinstance(result.exception, ReidError) else ""
    return Ran(result.exit_code == 0, result.output + refusal)


def opened(home, **settings):
    return closing(open_installation(home, **settings))


def files_in(folder):
    paths = (path for kind in ("crops", "releases") for path in folder.glob(f"{kind}/*/*"))
    return {path.name: hashlib.sha256(path.read_bytes()).digest() for path in paths}


def everything(installation):
    crops = stored(installation)
    return {
        "crops": crops,
        "images": image_store.crop_images(installation, [crop.crop_id for crop in crops]),
        "keys": [(key.name, key.valid) for key in api_keys.list_keys(installation)],
        "holds": [(h.id, h.case, h.crops, h.author) for h in legal_holds.list_holds(installation)],
    }


def audit_log(installation):
    with installation.journal.read() as connection:
        return list(journal.rows(connection))


def hold(installation, *crop_ids):
    return legal_holds.hold(installation, crop_ids, None, case="17", reason="theft", days=90)


def unpack_first_format(home):
    """Lay the released backup out as the home that it was made from."""
    with tarfile.open(FIRST_FORMAT) as archive:
        archive.extractall(home / "blobs", filter="data")
    for name in ("catalog.db", "journal.db"):
        (home / "blobs" / name).rename(home / name)
    for name in ("backup.json", "complete"):
        (home / "blobs" / name).unlink()
    return home


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A home, an older copy of it, its backups, and another installation's home."""
    folder = tmp_path_factory.mktemp("history")
    with opened(folder / "home") as installation:
        backup.restore(installation, FIRST_FORMAT)
    shutil.copytree(folder / "home", folder / "stale")
    with opened(folder / "home") as installation:
        first, second, _ = put(installation, {f"{n}.png": noise(n) for n in range(3)}).crop_ids
        delete_crop(installation, 40)
        api_keys.create_key(installation, "leaver", "admin")
        backfill.catch_up(installation)
        backup.backup(installation, folder / "backup.tar")
        api_keys.revoke_key(installation, "leaver")
        hold(installation, first)
        delete_crop(installation, second)
    run(folder / "home", "journal", "backup", folder / "journal-copy.db")
    with opened(folder / "foreign") as other:
        delete_crop(other, put(other, {f"{n}.png": noise(n) for n in range(9)}).crop_ids[0])
    return folder


@pytest.fixture
def place(history, tmp_path):
    return shutil.copytree(history, tmp_path / "place")


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def spoil(path, start, length):
    with path.open("r+b") as stream:
        stream.seek(start)
        stream.write(b"\xa5" * length)


def spoil_table(path, table):
    with closing(sqlite3.connect(path)) as connection:
        query = "SELECT rootpage FROM sqlite_schema WHERE name = ?"
        (page,) = connection.execute(query, [table]).fetchone()
    spoil(path, (page - 1) * 4096, 4096)


def damage(place, store, way):
    path = place / "home" / store
    if way in {"a bad page", "a bad first page"}:
        if store == "blobs":
            for file in path.glob("*/*/*" if way == "a bad page" else "*.json"):
                spoil(file, 10, 100)
        elif way == "a bad page":
            spoil_table(path, "crops" if store == "catalog.db" else "audit")
        else:
            spoil(path, 0, 4096)
        return
    remove(path)
    if way == "empty":
        path.mkdir() if store == "blobs" else path.touch()
    elif way != "missing":
        (shutil.copytree if store == "blobs" else shutil.copy)(place / way / store, path)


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


@pytest.mark.parametrize("released", [False, True], ids=["this format", "the first format"])
def test_nothing_runs_on_a_home_whose_catalogue_has_gone(place, released):
    home = unpack_first_format(place / "old") if released else place / "home"
    files = files_in(home / "blobs")
    (home / "catalog.db").rename(place / "catalog.db")

    for command in (["doctor"], ["expire"], ["migrate"], ["backup", place / "new.tar"]):
        ran = run(home, *command)
        assert (ran.succeeded, "catalog.db is missing" in ran.said) == (False, True)
    with pytest.raises(ReidError, match="spred-reid restore"):
        create_app(Settings(home=home))
    assert (files_in(home / "blobs"), (home / "catalog.db").exists()) == (files, False)

    if released:
        assert run(home, "restore", shutil.copy(FIRST_FORMAT, place)).succeeded
    else:
        (place / "catalog.db").rename(home / "catalog.db")
    assert run(home, "doctor").succeeded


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


@pytest.mark.parametrize("also", [[], ["journal.db"], ["journal.db", "blobs/owner.json"]])
def test_a_stale_catalogue_deletes_no_newer_image(place, also):
    home, files = place / "home", files_in(place / "home/blobs")
    for name in ("catalog.db", *also):
        if name.endswith(".db"):
            shutil.copy(place / "stale" / name, home)
        else:
            (home / name).unlink(missing_ok=True)

    for command in ("doctor", "expire"):
        ran = run(home, command)
        assert (ran.succeeded, "older" in ran.said) == (False, True)
    assert files_in(home / "blobs") == files

    assert run(home, "accept-losses", place / "kept.tar").succeeded
    with tarfile.open(place / "kept.tar") as archive:
        assert files.keys() <= {Path(name).name for name in archive.getnames()}
    with opened(home) as installation:
        (new,) = put(installation, {"new.png": noise(99)}).crop_ids
        assert new == 52 or also


@pytest.mark.parametrize("store", ["journal.db", "blobs"])
def test_without_any_backup_one_can_go_on_with_the_catalogue(place, store):
    with opened(place / "home") as installation:
        before = everything(installation)
    damage(place, store, "missing")
    assert "spred-reid accept-losses" in run(place / "home", "doctor").said
    assert run(place / "home", "accept-losses", place / "kept.tar").succeeded
    with opened(place / "home") as installation:
        assert everything(installation) == before | ({"images": {}} if store == "blobs" else {})


def test_a_running_server_stores_and_deletes_nothing_among_anothers_files(place):
    with opened(place / "home") as installation:
        damage(place, "blobs", "foreign")
        files = files_in(place / "home/blobs")
        with pytest.raises(ReidError, match="another installation"):
            put(installation, {"new.png": noise(99)})
        assert [mended for mended, _ in problems(installation)] == [False]
    assert files_in(place / "home/blobs") == files


@pytest.mark.parametrize(
    "command", [["restore", "backup.tar"], ["journal", "restore", "journal-copy.db"]]
)
def test_a_backup_does_not_replace_another_installation(place, command):
    with opened(place / "foreign") as other:
        before = everything(other), audit_log(other)
    ran = run(place / "foreign", *command[:-1], place / command[-1])
    assert (ran.succeeded, "another installation" in ran.said) == (False, True)
    with opened(place / "foreign") as other:
        assert (everything(other), audit_log(other)) == before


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


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: spoil(path, 10, 9)])
@pytest.mark.parametrize("kind", ["crops", "releases"])
def test_a_backup_fails_if_a_stored_file_is_not_whole(place, kind, harm):
    for path in place.glob(f"home/blobs/{kind}/*/*"):
        harm(path)
    ran = run(place / "home", "backup", place / "new.tar")
    assert (ran.succeeded, (place / "new.tar").exists()) == (False, False)
    assert "--allow-damage" in ran.said
    ran = run(place / "home", "backup", place / "new.tar", "--allow-damage")
    assert (ran.succeeded, "missing or damaged" in ran.said) == (True, True)


@pytest.mark.parametrize("member", ["crops/", "releases/", "catalog.db", "journal.db"])
def test_a_rotten_backup_is_refused_before_anything_is_replaced(place, member):
    home, file = place / "home", place / "backup.tar"
    with tarfile.open(file) as archive:
        rotten = [found for found in archive if found.name.startswith(member)]
    for found in rotten:
        spoil(file, found.offset_data + found.size - 9, 9)
    with opened(home) as installation:
        before = everything(installation), installation.database.head(), files_in(home / "blobs")

    ran = run(home, "restore", file)

    assert (ran.succeeded, "damaged" in ran.said) == (False, True)
    with opened(home) as installation:
        after = everything(installation), installation.database.head(), files_in(home / "blobs")
    assert after == before
    if member == "releases/":
        assert run(home, "restore", file, "--allow-damage").succeeded
        assert run(home, "doctor").succeeded


def test_a_journal_copy_replaces_only_an_earlier_copy(place):
    home = place / "home"
    assert run(home, "journal", "backup", place / "journal-copy.db").succeeded
    for other in (place / "backup.tar", place / "foreign/journal.db", home / "journal.db"):
        before = other.read_bytes()
        assert not run(home, "journal", "backup", other).succeeded
        assert other.read_bytes() == before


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


def test_every_command_that_the_manual_shows_for_backups_works(place):
    manual = (ROOT / "docs/operations.md").read_text()
    sections = manual[manual.index("## Backups") : manual.index("## Webhooks")]
    blocks = re.findall(r"```\n(.*?)```", sections, re.DOTALL)
    lines = [line for block in blocks for line in block.splitlines()]
    assert any(line.startswith("spred-reid journal backup") for line in lines)
    for line in lines:
        program, *arguments = shlex.split(line.replace("/backups", str(place)), comments=True)
        ran = run(place / "home", *arguments)
        assert (program, ran.succeeded) == ("spred-reid", True), ran.said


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
