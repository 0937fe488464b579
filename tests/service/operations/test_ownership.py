"""Stores know that they belong together, and nothing is deleted on the word of a stranger."""

import shutil
import tarfile
from pathlib import Path

import pytest

from recovery_support import (
    FIRST_FORMAT,
    audit_log,
    damage,
    everything,
    files_in,
    opened,
    run,
    unpack_first_format,
)
from spred_reid.app.api import create_app
from spred_reid.common.errors import ReidError
from spred_reid.service.settings import Settings
from support import (
    noise,
    problems,
    put,
)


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
