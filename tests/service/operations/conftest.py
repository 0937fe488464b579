"""An installation with a past, for the tests of recovery."""

import shutil

import pytest

from recovery_support import FIRST_FORMAT, hold, opened, run
from spred_reid.service.access import api_keys
from spred_reid.service.gallery import profiling
from spred_reid.service.operations import backup
from support import (
    delete_crop,
    noise,
    put,
)


@pytest.fixture(scope="session")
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
        profiling.catch_up(installation)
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
