from spred_reid.catalog import pairs as stored
from spred_reid.catalog import suggestions
from spred_reid.service.labels import labelling, pairs
from spred_reid.service.updates.building import trainer_process
from spred_reid.service.updates.inputs import selection
from support import delete_crop, noise, put


def say(installation, *statements):
    rows = [{"crop_ids": [first, second], "same": same} for first, second, same in statements]
    return pairs.add_pairs(installation, dict(enumerate(rows, start=1)))


def job(installation):
    return trainer_process.describe(
        installation, selection.gather(installation, installation.settings)
    )


def suggested(installation, limit=10):
    return [tuple(crop.crop_id for crop in s.crops) for s in pairs.suggestions(installation, limit)]


def test_the_latest_answer_about_two_tracks_reaches_the_trainer(anywhere):
    put(anywhere, {f"{n}.png": noise(n) for n in range(2)}, track="1")
    put(anywhere, {f"{n}.png": noise(n) for n in range(2, 5)})
    say(anywhere, (1, 3, True), (1, 4, True), (4, 5, False))
    say(anywhere, (3, 2, False), (5, 4, None))
    told = job(anywhere)
    track_of = dict(zip(told.crop_ids, told.track_ids, strict=True))
    assert [set(pair) for pair in told.same_tracks] == [{track_of[1], track_of[4]}]
    assert [set(pair) for pair in told.different_tracks] == [{track_of[1], track_of[3]}]
    delete_crop(anywhere, 4)
    assert job(anywhere).same_tracks == []


def test_a_bad_pair_is_rejected_with_its_cause_and_the_rest_go_in(anywhere):
    put(anywhere, {f"{n}.png": noise(n) for n in range(2)}, track="1")
    put(anywhere, {"a.png": noise(2)})
    put(anywhere, {"b.png": noise(3)}, site="elsewhere")
    result = say(anywhere, (1, 2, False), (1, 4, True), (1, 99, True), (1, 3, "no"), (1, 3, True))
    causes = ["one track", "two sites", "no crop 99", "same"]
    assert result.accepted == 1
    assert all(cause in row.reason for cause, row in zip(causes, result.rejected, strict=True))


def test_a_new_answer_makes_its_batch_pending_and_a_repeated_one_is_not_stored(trained):
    assert job(trained).crop_ids == []
    say(trained, (3, 4, True))
    assert len(job(trained).crop_ids) == 1200
    say(trained, (4, 3, True))
    with trained.database.read() as connection:
        assert stored.newest(connection) == 1


def test_suggestions_come_strongest_first_until_they_are_settled(trained):
    links = [(3, 4, 0.3), (5, 6, 0.9), (9, 10, 0.5), (11, 12, 0.4), (15, 16, 0.2), (3, 10**6, 1)]
    with trained.database.write() as connection:
        suggestions.replace(connection, 1, links)
    assert suggested(trained, 2) == [(5, 6), (9, 10)]

    say(trained, (6, 5, None))
    named = {row: {"crop_id": row, "identity": "x"} for row in (9, 10, 11)}
    labelling.add_labels(trained, named)
    delete_crop(trained, 4)
    assert suggested(trained, 2) == [(11, 12), (15, 16)]


def test_an_update_leaves_suggestions_that_can_be_answered_over_http(retrained, connect):
    client = connect(retrained)
    offered = client.get("/labels/suggestions", params={"limit": 1000}).json()
    assert offered
    assert all(len({crop["camera"] for crop in each["crops"]}) == 2 for each in offered)
    answer = {"crop_ids": [crop["crop_id"] for crop in offered[0]["crops"]], "same": True}
    result = client.post("/labels/pairs", json={"pairs": [answer, "nonsense"]}).json()
    assert (result["accepted"], result["rejected"][0]["row"]) == (1, 2)
    assert client.get("/labels/suggestions", params={"limit": 1000}).json() == offered[1:]
