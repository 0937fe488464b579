"""Backing up and restoring stores that are sound."""

import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest

from spred_reid.common.errors import InvalidInputError
from spred_reid.service.access import api_keys, audit
from spred_reid.service.labels import identities
from spred_reid.service.operations import backup
from spred_reid.service.privacy import ledger, legal_holds
from spred_reid.service.storage import image_store, scratch
from support import (
    ask,
    delete_crop,
    load_labels,
    noise,
    open_installation,
    problems,
    put,
    stored,
    wait_for,
)

STORES = sorted(Path(__file__).parents[2].glob("stores/*.tar.xz"))


def test_a_backup_taken_during_writes_is_whole_on_another_machine(anywhere, tmp_path):
    stop, wrote = threading.Event(), threading.Event()

    def churn():
        for n in count(step=3):
            first, *_ = put(anywhere, {f"{n + i}.png": noise(n + i) for i in range(3)}).crop_ids
            delete_crop(anywhere, first)
            wrote.set()
            if stop.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        wait_for(lambda: wrote.is_set() or churning.done())
        try:
            for n in range(3):
                backup.backup(anywhere, tmp_path / f"{n}.tar")
        finally:
            stop.set()
    churning.result()
    for n in range(3):
        other = open_installation(tmp_path / f"other-{n}")
        assert backup.restore(other, tmp_path / f"{n}.tar").replaced is None
        assert (problems(other), len(stored(other)) >= 2) == ([], True)
        for crop in stored(other):
            assert image_store.crop_image(other, crop.crop_id) == noise(int(crop.file[:-4]))
    assert (tmp_path / "0.tar").stat().st_mode & 0o077 == 0


def test_a_restore_loses_nothing_and_turns_back_no_id_key_or_record(anywhere, tmp_path):
    key = api_keys.create_key(anywhere, "leaver", "admin")
    put(anywhere, {"a.png": noise(1)})
    load_labels(anywhere, "file,identity\na.png,Kim")
    backup.backup(anywhere, tmp_path / "old.tar")
    put(anywhere, {"b.png": noise(2)})
    api_keys.revoke_key(anywhere, "leaver")
    records = audit.verify(anywhere).records

    replaced = backup.restore(anywhere, tmp_path / "old.tar").replaced
    assert [(crop.file, crop.identity) for crop in stored(anywhere)] == [("a.png", "Kim")]
    assert (api_keys.authenticate(anywhere, key), problems(anywhere)) == (None, [])
    assert audit.verify(anywhere).records > records
    assert put(anywhere, {"c.png": noise(3)}).crop_ids == [3]
    backup.restore(anywhere, replaced)
    assert image_store.crop_image(anywhere, 2) == noise(2)


def test_a_cut_off_backup_is_refused_and_changes_nothing(empty, tmp_path):
    put(empty, {"a.png": noise(1)})
    backup.backup(empty, file := tmp_path / "a.tar")
    data = file.read_bytes()
    for bad in (data[: data.rindex(b"complete")], data[:3000], b"no archive"):
        file.write_bytes(bad)
        with pytest.raises(InvalidInputError, match="not a whole backup"):
            backup.restore(empty, file)
    assert len(stored(empty)) == 1


@pytest.mark.parametrize("store", STORES, ids=lambda path: path.name)
def test_every_earlier_store_opens_whole(empty, store):
    backup.restore(empty, store)
    crops = stored(empty)
    assert (len(crops), problems(empty), len(legal_holds.list_holds(empty))) == (47, [], 1)
    assert identities.show(empty, "default", "Zoë").tracks == 2
    assert ask(empty, image_store.crop_image(empty, crops[0].crop_id)).matches[0].cosine > 0.99


def test_nothing_stored_is_open_to_others_even_in_a_shared_folder(tmp_path):
    (tmp_path / "mine.txt").touch()
    tmp_path.chmod(0o755)
    put(open_installation(tmp_path), {"a.png": noise(1)})
    assert [path.name for path in tmp_path.iterdir() if path.stat().st_mode & 0o077] == ["mine.txt"]


def test_copies_left_by_a_killed_backup_or_restore_do_not_linger(empty, tmp_path):
    def killed(**where):
        made.append(Path(tempfile.mkdtemp(**where)))
        return nullcontext(made[-1])

    made, (crop_id,) = [], put(empty, {"a.png": noise(1)}).crop_ids
    with patch.object(tempfile, "TemporaryDirectory", killed):
        backup.backup(empty, tmp_path / "first.tar")
        with scratch.for_restoring(empty):
            delete_crop(empty, crop_id)
    assert [folder.exists() for folder in made] == [True, True]
    backup.backup(empty, tmp_path / "second.tar")
    ledger.purge(empty)
    assert [folder.exists() for folder in made] == [False, False]
