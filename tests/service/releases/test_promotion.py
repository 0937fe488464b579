import pytest

from spred_reid.catalog import embeddings, releases
from spred_reid.common.errors import ConflictError, ReidError
from spred_reid.common.progress import quiet
from spred_reid.service.crops import batch_admin
from spred_reid.service.gallery import profiling
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.gallery.query import Query
from spred_reid.service.gallery.search import search
from spred_reid.service.labels import labelling
from spred_reid.service.operations.status import status
from spred_reid.service.releases import promotion
from spred_reid.service.updates.inputs import selection
from support import ask, delete_crop, noise, put


def go_back(installation, report=quiet, replacing=2):
    with installation.database.read() as connection:
        first = releases.get(connection, 1)
    promotion.go_live(
        installation, first, replacing=replacing, report=report, with_swap=lambda _: None
    )


def damage_graph(installation, release_id):
    with installation.database.read() as connection:
        blob = releases.get(connection, release_id).files["graph"]["blob"]
    (installation.settings.home / "blobs" / blob).write_bytes(b"damaged")


def test_rollback_restores_answers_and_threshold(trained, retrained, person):
    original = ask(trained, person)
    assert ask(retrained, person).threshold != original.threshold
    assert promotion.rollback(retrained).id == 1
    assert ask(retrained, person) == original


def test_rollback_finds_crops_uploaded_since_and_not_those_deleted(retrained, person):
    deleted = ask(retrained, person).matches[0].crop_id
    delete_crop(retrained, deleted)
    (new,) = put(retrained, {"new.jpg": person}).crop_ids
    profiling.catch_up(retrained)
    promotion.rollback(retrained)
    matches = ask(retrained, person, k=1000).matches
    assert (matches[0].crop_id, matches[0].score) == (new, pytest.approx(1, abs=1e-4))
    assert deleted not in {match.crop_id for match in matches}


def test_rollback_sets_batches_aside_until_they_are_let_back_in(retrained):
    promotion.rollback(retrained)
    assert [b.name for b in batch_admin.list_batches(retrained) if b.set_aside] == ["station"]
    assert selection.gather(retrained, retrained.settings).examples == []
    batch_admin.set_batch_aside(retrained, "station", aside=False)
    assert len(selection.gather(retrained, retrained.settings).examples) == 960  # and a reserve


def test_the_first_release_cannot_be_rolled_back(trained):
    with pytest.raises(ConflictError, match="no earlier release"):
        promotion.rollback(trained)


def test_a_crop_that_arrives_during_embedding_is_there_at_the_swap(retrained):
    put(retrained, {"early.png": noise(1)})
    go_back(retrained, report=lambda *_: put(retrained, {"late.png": noise(2)}))
    with retrained.database.read() as connection:
        assert embeddings.missing(connection, 1) == []
    assert ask(retrained, noise(2)).matches[0].file == "late.png"


def test_a_swap_yields_to_one_that_came_first(retrained):
    with pytest.raises(ConflictError, match="live release changed"):
        go_back(retrained, replacing=None)
    assert retrained.database.head().release_id == 2


def test_a_damaged_release_is_named_and_never_goes_live(retrained):
    damage_graph(retrained, 1)
    with pytest.raises(ReidError, match="graph of release 1 is missing or damaged"):
        promotion.rollback(retrained)
    assert retrained.database.head().release_id == 2


def test_the_old_release_serves_on_when_the_new_one_will_not_load(retrained, person):
    live, query = LiveGallery(retrained), Query([("query", person)])
    before = search(live, query, live.installation)
    promotion.rollback(retrained)
    damage_graph(retrained, 1)
    assert search(live, query, live.installation) == before
    assert "missing or damaged" in status(live, live.installation).warnings[0]


def test_a_server_that_starts_on_a_damaged_release_answers_with_its_parent(
    retrained, connect, person
):
    (late,) = put(retrained, {"late.jpg": person}).crop_ids
    damage_graph(retrained, 2)
    client = connect(retrained)
    ranking = client.post("/query", files={"image": person}).json()
    assert (ranking["release"], ranking["matches"][0]["crop_id"]) == (1, late)
    assert "release 2 is missing or damaged" in client.get("/status").json()["warnings"][0]
    assert client.post("/releases/rollback").is_success
    assert "damaged" not in str(client.get("/status").json()["warnings"])


def test_a_server_with_no_whole_release_starts_and_says_so(retrained, connect):
    for release_id in (1, 2):
        damage_graph(retrained, release_id)
    answer = connect(retrained).get("/readyz")
    assert (answer.is_success, "release 2 is missing or damaged" in answer.text) == (False, True)


def test_the_threshold_is_refitted_as_labels_arrive(trained, person):
    with trained.database.write() as connection:
        releases.amend(connection, 1, calibration=None)
    live, query = LiveGallery(trained), Query([("query", person)])
    assert search(live, query, live.installation).verdict == "uncalibrated"
    known = promotion.recalibrate(trained).calibrated_on
    more = {n: {"crop_id": n, "identity": f"extra-{n}"} for n in range(3, 600, 6)}
    labelling.add_labels(trained, more)
    assert promotion.recalibrate(trained).calibrated_on > known
    assert search(live, query, live.installation).verdict != "uncalibrated"
