import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from spred_reid.catalog import journal, tables
from spred_reid.common.errors import CancelledError, ConflictError, InvalidInputError
from spred_reid.common.progress import quiet
from spred_reid.common.times import now
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.gallery.query import Query
from spred_reid.service.gallery.search import search
from spred_reid.service.ingest.batch_writer import Defaults
from spred_reid.service.ingest.folder_watch import Watcher
from spred_reid.service.operations import backup
from spred_reid.service.operations.move_to_cluster import move
from spred_reid.service.privacy import erasure
from spred_reid.service.privacy.retrain import retrain
from spred_reid.service.privacy.targets import Target
from spred_reid.service.releases import promotion, reports
from spred_reid.service.storage import image_store
from spred_reid.service.updates import requests, runner
from spred_reid.service.updates.options import Options
from support import (
    ask,
    column,
    delete_crop,
    load_labels,
    noise,
    open_installation,
    put,
    put_night,
    reopen,
    stored,
    wait_for,
)

SEEN = "synthetic-0-200"  # someone in the gallery


def traces(installation, crop_ids):
    """A stretch from the middle of each of their images and vectors."""
    vectors = column(
        installation, tables.embeddings.c.vector, tables.embeddings.c.crop_id.in_(crop_ids)
    )
    images = image_store.crop_images(installation, crop_ids).values()
    return [data[len(data) // 2 :][:48] for data in (*images, *vectors)]


def found_on_disk(installation, needles):
    files = [path.read_bytes() for path in installation.settings.home.rglob("*") if path.is_file()]
    return [needle for needle in needles if any(needle in data for data in files)]


def test_an_erased_person_is_nowhere_and_never_comes_back(retrained, person, tmp_path):
    installation, live = retrained, LiveGallery(retrained)
    backup.backup(installation, tmp_path / "before.tar")
    foretold = erasure.erase(installation, Target(identity=SEEN), dry_run=True)
    needles = [*traces(installation, foretold.crop_ids), SEEN.encode()]
    assert len(found_on_disk(installation, needles)) == 5 * 3 + 1

    def assert_gone(gallery):
        shown = {
            m.crop_id
            for m in search(gallery, Query([("q", person)], k=1000), gallery.installation).matches
        }
        assert (len(shown), shown & set(foretold.crop_ids)) == (195, set())
        assert found_on_disk(installation, needles) == []

    live.current()
    assert erasure.erase(installation, Target(identity=SEEN)).crop_ids == foretold.crop_ids
    assert_gone(live)
    assert_gone(LiveGallery(reopen(installation)))
    promotion.rollback(installation)
    assert_gone(live)
    backup.restore(installation, tmp_path / "before.tar")
    assert_gone(live)
    assert live.current().release.id == 2


def test_the_receipt_names_the_releases_that_learned_and_retraining_replaces_them(retrained):
    installation, before = retrained, column(retrained, tables.anchors.c.vectors)
    assert erasure.erase(installation, Target(identity=SEEN), dry_run=True).releases == []
    (crop_id, *_) = column(
        installation,
        tables.release_crops.c.crop_id,
        tables.release_crops.c.release_id == 1,
        tables.release_crops.c.anchor == 0,
    )
    assert delete_crop(installation, crop_id).releases == [1, 2]
    (gone,) = set(before) - set(column(installation, tables.anchors.c.vectors))
    assert found_on_disk(installation, [gone[:48]]) == []

    result = retrain(
        installation,
        Options(iterations=4, max_pending_crops=200),
        force=True,
        report=quiet,
        note=print,
    )
    assert (result.live, result.pruned) == (True, [1, 2])
    assert [(r.pruned, r.tainted) for r in reports.list_releases(installation)] == [
        (True, True)
    ] * 2 + [(False, False)]
    assert sum(key.startswith("releases/") for key in installation.blobs.listing()) == 3
    with pytest.raises(ConflictError, match="pruned"):
        promotion.rollback(installation)


def test_an_erasure_stops_the_update_that_has_copies(trained, station):
    put_night(trained, station, "station")
    learning, crop_id = threading.Event(), 1401  # the station's first
    needles = traces(trained, [crop_id])
    queued = requests.enqueue(trained, Options(iterations=5000))
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(runner.run, trained, queued, lambda *_: learning.set())
        wait_for(lambda: learning.is_set() or running.done())
        assert delete_crop(trained, 1201).cancelled_update is None
        assert delete_crop(trained, crop_id).cancelled_update == queued
        assert found_on_disk(trained, needles) == []
    assert isinstance(running.exception(), CancelledError)


def test_an_erasure_that_a_crash_cut_short_is_finished_before_serving(trained, person, connect):
    best = ask(trained, person).matches[0].crop_id
    needles = traces(trained, [best])
    (fingerprint,) = column(trained, tables.crops.c.fingerprint, tables.crops.c.id == best)
    with trained.journal.begin() as connection:
        journal.add_erasures(connection, [(fingerprint, now())])
    # And an upload of the same picture was killed between its pack and its rows.
    image_store.write_pack(trained, [image_store.crop_image(trained, best)])
    assert connect(trained).get(f"/crops/{best}/image").status_code == 404
    assert found_on_disk(trained, needles) == []


def test_it_reaches_every_releases_collection_in_milvus(retrained, cluster, tmp_path, person):
    move(retrained.settings.model_copy(update=cluster))
    installation = open_installation(tmp_path / "server", **cluster)
    promotion.rollback(installation)
    erasure.erase(installation, Target(identity=SEEN))
    ours = [
        name
        for name in installation.milvus.collections()
        if installation.database.head().name in name
    ]
    counts = [
        installation.milvus.client.query(name, "", ["count(*)"])[0]["count(*)"] for name in ours
    ]
    assert counts == [195, 195]


def test_each_kind_of_target_takes_just_its_crops(anywhere):
    for batch in ("mon", "tue"):
        put(anywhere, {f"{n}.png": noise(n) for n in (1, 2)}, batch=batch, camera=batch, track="1")
    put(anywhere, {"3.png": noise(3)}, batch="tue")

    def foretold(**target):
        receipt = erasure.erase(anywhere, Target(**target), dry_run=True)
        return receipt.crop_ids, receipt.copies

    assert foretold(crop_ids=[1]) == ([1], [3])
    assert foretold(crop_ids=[1], whole_tracks=True) == ([1, 2, 3, 4], [])
    assert foretold(track="1", batch="mon") == ([1, 2], [3, 4])
    for unclear, cause in (
        ({"track": "1"}, "2 tracks"),
        ({}, "one thing"),
        ({"crop_ids": [9]}, "no crop 9"),
    ):
        with pytest.raises(InvalidInputError, match=cause):
            foretold(**unclear)
    erasure.erase(anywhere, Target(batch="tue"))
    assert [crop.crop_id for crop in stored(anywhere)] == [1, 2]
    assert column(anywhere, tables.batches.c.name) == ["mon"]


def test_a_track_keeps_its_label_when_the_labelled_crop_goes(anywhere):
    put(anywhere, {f"{n}.png": noise(n) for n in (1, 2)}, track="1")
    load_labels(anywhere, "file,identity\n2.png,wrong")
    load_labels(anywhere, "file,identity\n1.png,right")
    delete_crop(anywhere, 1)
    assert [crop.identity for crop in stored(anywhere)] == ["right"]


def test_a_watched_folder_does_not_bring_an_erased_crop_back(empty, tmp_path):
    (tmp_path / "drop").mkdir()
    (tmp_path / "drop/a.png").write_bytes(noise(1))
    for accepted in (1, 0):
        watcher = Watcher(empty, tmp_path / "drop", Defaults(batch="b"), "auto")
        assert [result.accepted for _ in range(2) for result in watcher.look()] == [accepted]
        for crop in stored(empty):
            delete_crop(empty, crop.crop_id)
