"""PostgreSQL, S3 and Milvus in place of the home folder."""

import json
import os
import shutil
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sqlalchemy import MetaData, text

import walks
from spred_reid.catalog import journal, transfer, updates
from spred_reid.catalog.database import BrokenStoreError
from spred_reid.common.errors import ConflictError, InvalidInputError, StoreUnavailableError
from spred_reid.service.gallery import profiling
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.gallery.query import Query
from spred_reid.service.gallery.route import trace
from spred_reid.service.gallery.search import search
from spred_reid.service.installation import Installation
from spred_reid.service.labels import labelling
from spred_reid.service.operations import backup
from spred_reid.service.operations.move_to_cluster import move
from spred_reid.service.operations.status import status
from spred_reid.service.releases import promotion, reports
from spred_reid.service.settings import Settings
from spred_reid.service.storage import image_store
from spred_reid.service.updates import requests
from spred_reid.service.updates.options import Options
from support import (
    ask,
    delete_crop,
    free_port,
    noise,
    open_installation,
    problems,
    put,
    reopen,
    service,
    stored,
)


def ranking(installation, image, **query):
    return [match.crop_id for match in ask(installation, image, **query).matches]


@pytest.fixture
def moved(retrained, cluster, tmp_path):
    """Two machines, which share nothing but the stores."""
    move(retrained.settings.model_copy(update=cluster))
    return [open_installation(tmp_path / name, **cluster) for name in ("one", "other")]


def test_a_move_keeps_everything_and_reuses_no_id(retrained, cluster, tmp_path, person):
    (newest,) = put(retrained, {"gone.png": noise(1)}).crop_ids
    delete_crop(retrained, newest)
    settings = retrained.settings.model_copy(update=cluster)
    assert move(settings).vectors == 200

    there = open_installation(tmp_path / "elsewhere", **cluster)
    assert ranking(there, person, cameras=["hall", "stairs"]) == ranking(
        retrained, person, cameras=["hall", "stairs"]
    )
    assert list(labelling.export_labels(there)) == list(labelling.export_labels(retrained))
    assert reports.list_releases(there) == reports.list_releases(retrained)
    assert image_store.crop_image(there, 1) == image_store.crop_image(retrained, 1)
    assert put(there, {"new.png": noise(2)}).crop_ids == [newest + 1]
    with pytest.raises(ConflictError, match="already holds"):
        move(settings)


def test_the_files_can_move_first_and_the_catalogue_later(empty, cluster, tmp_path):
    put(empty, {"a.png": noise(1)})
    move(empty.settings.model_copy(update={"blob_url": cluster["blob_url"]}))
    shutil.rmtree(empty.blobs.place)
    put(reopen(empty, blob_url=cluster["blob_url"]), {"b.png": noise(2)})
    move(empty.settings.model_copy(update=cluster))
    there = open_installation(tmp_path / "elsewhere", **cluster)
    assert image_store.crop_images(there, [1, 2]) == {1: noise(1), 2: noise(2)}

    put(there, {"c.png": noise(3)})
    with pytest.raises(ConflictError, match="moved already"):
        move(empty.settings.model_copy(update={"blob_url": cluster["blob_url"]}))


def test_a_bucket_is_not_given_to_a_database_that_does_not_own_it(cluster, tmp_path):
    installation = open_installation(tmp_path / "one", **cluster)
    put(installation, {"a.png": noise(1)})
    backup.backup(installation, tmp_path / "a.tar")
    with pytest.raises(BrokenStoreError, match="missing or empty"):
        open_installation(tmp_path / "no-database", blob_url=cluster["blob_url"])
    with installation.database.begin() as connection:
        connection.execute(text("DROP SCHEMA public CASCADE; CREATE SCHEMA public"))
    with pytest.raises(BrokenStoreError, match="missing or empty"):
        reopen(installation)

    backup.restore(Installation(installation.settings, unchecked=True), tmp_path / "a.tar")
    assert image_store.crop_image(reopen(installation), 1) == noise(1)


def test_a_cluster_of_the_first_format_migrates_whole(cluster, tmp_path):
    old = Installation(Settings(home=tmp_path / "home", device="cpu", **cluster), unchecked=True)
    with tarfile.open(Path(__file__).parents[1] / "stores/0001.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for path in tmp_path.glob("*/??/*"):
        old.blobs.put(str(path.relative_to(tmp_path)), path.read_bytes())
    old.database.migrate("0001")
    catalogue = transfer.embedded(tmp_path / "catalog.db", "catalogue")
    log = transfer.embedded(tmp_path / "journal.db", "journal")
    with old.database.begin() as target, catalogue.read() as rows, log.read() as records:
        (found := MetaData()).reflect(rows, only=lambda name, _: name != "alembic_version")
        list(transfer.copy_rows(rows, target, found.sorted_tables))
        journal.copy(target, records)
        target.execute(text("DROP TABLE journal_progress"))
        target.execute(text("ALTER TABLE erasures DROP through, DROP renames_through"))

    assert backup.migrate(Installation(old.settings, outdated_too=True), tmp_path / "before.tar")

    there = open_installation(tmp_path / "elsewhere", **cluster)
    assert (len(stored(there)), problems(there)) == (47, [])
    delete_crop(there, 40)
    backup.restore(there, tmp_path / "before.tar")
    assert (len(stored(there)), problems(there)) == (46, [])


def test_a_move_needs_a_place_to_go(empty):
    with pytest.raises(InvalidInputError, match="SPRED_DATABASE_URL"):
        move(empty.settings)


def test_each_machine_sees_what_the_other_did(moved, person):
    one, other = moved
    live, query = LiveGallery(other), Query([("query", person)])
    before = search(live, query, live.installation)
    (crop_id,) = put(one, {"me.png": person}).crop_ids
    profiling.catch_up(one)
    assert search(live, query, live.installation).matches[0].crop_id == crop_id

    promotion.rollback(one)
    assert ask(other, person).matches[0].crop_id == crop_id
    delete_crop(one, crop_id)
    promotion.promote(other, 2)
    assert search(live, query, live.installation) == before


def test_following_an_unchanged_gallery_writes_nothing(moved):
    live = LiveGallery(moved[0])
    live.current()
    live.current()
    change = moved[0].database.head()
    LiveGallery(moved[1]).current()
    live.current()
    assert moved[0].database.head() == change


def test_a_lost_collection_is_made_again_from_the_catalogue(moved, person):
    installation, before = moved[0], ranking(moved[0], person)
    with installation.database.read() as connection:
        installation.milvus.drop(f"spred_{connection.scalar(text('SELECT name FROM head'))}_2")
    assert ranking(installation, person) == before


def test_tracks_times_and_routes_work_the_same_there(plaza, cluster, tmp_path):
    move(plaza.settings.model_copy(update=cluster))
    there, query = (
        open_installation(tmp_path / "there", **cluster),
        Query(crop_ids=[walks.crop_id(plaza, "5/1/0.png")]),
    )
    promotion.recalibrate(there)
    for ask_for in (search, trace):
        here, found = (ask_for(LiveGallery(where), query, where) for where in (plaza, there))
        assert (found.verdict, found) == ("match", here)


def test_an_erasure_drops_a_collection_that_a_migration_has_outdated(moved, person):
    installation, (best, *_) = moved[0], ranking(moved[0], person)
    with installation.database.write() as connection:
        connection.execute(text("UPDATE releases SET indexed_change = 0"))
    delete_crop(installation, best)
    name = installation.database.head().name
    assert not [found for found in installation.milvus.collections() if name in found]
    assert len(set(ranking(installation, person)) - {best}) == 10


def test_a_lock_binds_everyone(anywhere):
    def try_it():
        with open_installation(**anywhere.settings.model_dump()).database.lock(
            "x", wait=False
        ) as got:
            return got

    with ThreadPoolExecutor(1) as pool:
        with anywhere.database.lock("x") as got:
            assert (got, pool.submit(try_it).result()) == (True, False)
        assert pool.submit(try_it).result()


def test_an_update_waits_for_one_worker_and_can_be_cancelled_meanwhile(anywhere):
    installation = reopen(anywhere, use_worker=True)
    first = requests.start(installation, Options())
    assert any(
        "spred-reid worker" in warning
        for warning in status(LiveGallery(installation), installation).warnings
    )
    assert requests.cancel(installation, first).state == "cancelled"
    second = requests.start(installation, Options())
    with installation.database.write() as connection:
        assert [updates.claim(connection), updates.claim(connection)] == [second, None]


def test_dropped_connections_are_made_again(cluster, tmp_path):
    installation = open_installation(tmp_path, **cluster)
    with installation.database.read() as idle, installation.database.read() as killer:
        idle.close()
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        killer.execute(
            text(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        )
    assert put(installation, {"a.png": noise(1)}).accepted == 1


def test_an_absent_store_is_named_without_its_password(cluster, tmp_path):
    with pytest.raises(StoreUnavailableError, match="SPRED_DATABASE_URL") as failure:
        open_installation(
            tmp_path, database_url=f"postgresql://me:hunter2@127.0.0.1:{free_port()}/spred"
        )
    assert "hunter2" not in str(failure.value)
    with pytest.raises(InvalidInputError, match="SPRED_DATABASE_URL") as failure:
        Settings.load(database_url="postgresql://me:hunter2@host:port/spred")
    assert "hunter2" not in str(failure.value)


def test_the_compose_file_is_valid_and_its_settings_exist():
    command = [service("COMPOSE"), "config", "--format", "json"]
    environment = os.environ | {"STORAGE_PASSWORD": "secret"}
    config = subprocess.check_output(command, cwd=Path(__file__).parents[2], env=environment)
    given = json.loads(config)["services"]["worker"]["environment"]
    values = {k.removeprefix("SPRED_").lower(): v for k, v in given.items() if "SPRED_" in k}
    assert Settings(**values).use_worker
