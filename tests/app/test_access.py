"""Keys that are limited, end or are overused, and the audit log."""

import csv
import hashlib
import io
import re

import pytest
from sqlalchemy import delete, update

from spred_reid.app.inputs import Inputs
from spred_reid.app.routers import ROUTERS
from spred_reid.catalog import journal, questions, suggestions, tables
from spred_reid.service.access import api_keys, audit
from spred_reid.service.gallery import profiling
from spred_reid.service.labels import labelling, pairs
from support import backdate, delete_crop, load_labels, noise, put, reopen

SECRET = "hush"  # in every name at the other site, and nowhere else


def bearer(installation, role, **terms):
    return {"Authorization": f"Bearer {api_keys.create_key(installation, role, role, **terms)}"}


def trimmed(attempts, route):
    """Cut each request down to what the route takes, or it would be refused unread."""
    inputs, kept = Inputs.of(route), []
    taken = {"params": inputs.query, "json": inputs.json, "data": inputs.form, "files": inputs.form}
    for attempt in attempts:
        request = {
            part: fields
            for part, given in attempt.items()
            if (fields := {name: value for name, value in given.items() if name in taken[part]})
        }
        if request not in kept:
            kept.append(request)
    return kept


def test_no_route_shows_or_changes_another_sites_things(trained, connect):
    theirs = {"site": SECRET, "batch": f"{SECRET}-batch", "camera": f"{SECRET}-camera"}
    ids = put(trained, {f"{SECRET}{n}.png": noise(n) for n in range(6)}, **theirs).crop_ids
    who = f"{SECRET}-person"
    load_labels(
        trained, f"file,identity\n{SECRET}0.png,{who}\n{SECRET}1.png,{who}\n{SECRET}4.png,{who}2"
    )
    pairs.add_pairs(trained, {1: {"crop_ids": ids[:2], "same": False}})
    with trained.database.write() as connection:
        for table in (tables.questions, tables.suggestions):
            connection.execute(delete(table))
        questions.replace(connection, 1, [(ids[2], ids[3], "join")])
        suggestions.replace(connection, 1, [(ids[2], ids[3], 1)])
        (question,) = questions.available(connection, "nobody", 1)
    profiling.catch_up(trained)

    def state():
        with trained.database.read() as connection:
            kept = (
                tables.crops,
                tables.labels,
                tables.pairs,
                tables.identities,
                tables.holds,
                tables.questions,
            )
            return [connection.execute(table.select()).all() for table in kept]

    person = {"site": SECRET, "name": who}
    body = person | {"to": "x", "into": f"{who}2", "crop_ids": ids[:1], "case": "c", "reason": "r"}
    body |= {"answer": "same", "same": True, "pairs": [{"crop_ids": ids[2:4], "same": True}]}
    body["labels"] = [
        {"crop_id": ids[0], "identity": "x"},
        {"file": f"{SECRET}0.png", "identity": "x"},
    ]
    form = {name: value for name, value in body.items() if name not in {"pairs", "labels"}}
    image = {"image": noise(0), "files": noise(9)}
    attempts = [
        {"params": {"limit": 100, "after": ids[0] - 9}},
        {"params": {"limit": 100}},
        {"params": person | {"batch": theirs["batch"]}},
        {"params": {"site": SECRET}},
        {"params": {"camera": theirs["camera"]}},
        {"json": body},
        {"json": {"batch": theirs["batch"], "case": "c", "reason": "r"}},
        {"data": form},
        {"files": image, "data": {"site": SECRET}},
        {"files": image, "data": {"name": theirs["batch"], "site": SECRET}},
        {"files": {"image": noise(0)}, "data": {"k": 1000}},
        {"data": {"crop_id": ids[0]}},
        {"files": {"file": f"file,identity\n{SECRET}0.png,x".encode()}},
    ]
    places = {"crop_id": ids[0], "name": who, "question_id": question.id}
    client, before = connect(trained), state()
    for role in ("investigator", "annotator", "camera"):
        key = bearer(trained, role, sites=["default"])
        for route in (route for router in ROUTERS for route in router.routes):
            url = re.sub(r"{(\w+).*?}", lambda found: str(places.get(found[1], 1)), route.path)
            for method in route.methods:
                for attempt in trimmed(attempts, route):
                    answer = client.request(method, url, headers=key, **attempt)
                    assert answer.status_code < 500, (role, method, url)
                    assert "so nothing was done" not in answer.text, (role, method, url)
                    # A refusal, or a rejected row, may quote what was asked for.
                    if answer.is_success and '"rejected":[{' not in answer.text:
                        assert SECRET.encode() not in answer.content, (role, method, url)
                        assert noise(0) not in answer.content, (role, method, url)
    assert state() == before
    assert client.get("/status", headers=bearer(trained, "auditor")).json()["counts"]["sites"] == 2


def test_a_limited_key_works_at_its_own_site(empty, connect):
    client, key = connect(empty), bearer(empty, "camera", sites=["north"])
    assert client.post("/batches", files={"files": noise(1)}, headers=key).is_success
    annotator = bearer(empty, "annotator", sites=["north", "south"])
    assert [c["site"] for c in client.get("/crops", headers=annotator).json()["crops"]] == ["north"]
    assert client.get("/crops/1/image", headers=annotator).content == noise(1)


@pytest.mark.parametrize("ending", ["revoked", "expired"])
def test_a_key_that_ends_takes_its_sign_ins_with_it(empty, connect, ending):
    client, key = connect(empty), api_keys.create_key(empty, "ann", "annotator", days=1)
    del client.headers["Authorization"]
    client.post("/ui/sign-in", data={"key": key})
    assert client.get("/crops").is_success
    if ending == "revoked":
        api_keys.revoke_key(empty, "ann")
    else:
        backdate(empty, tables.api_keys, "expires_at", name="ann")
    assert client.get("/crops").status_code == 401
    assert client.get("/crops", headers={"Authorization": f"Bearer {key}"}).status_code == 401


def test_each_key_has_its_own_rate_limit(empty, connect):
    client = connect(reopen(empty, rate_limit=2))
    answers = [client.get("/crops") for _ in range(3)]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert 1 <= int(answers[2].headers["Retry-After"]) <= 60
    assert client.get("/crops", headers=bearer(empty, "annotator")).is_success


def test_who_did_what_is_recorded_without_names_or_pictures(retrained, connect, person):
    client = connect(reopen(retrained, require_reason=True))
    assert "requires a `case`" in client.post("/query", files={"image": person}).json()["detail"]
    why = {"case": "=17", "reason": "theft"}
    best = client.post("/query", files={"image": person}, data=why).json()["matches"][0]["crop_id"]
    client.get(f"/crops/{best}/image")
    client.post("/export", json={"crop_ids": [best], **why})
    client.post("/labels", json={"labels": [{"crop_id": best, "identity": "Kim"}]})
    client.delete("/identities/Kim")
    client.post("/releases/rollback")
    client.post("/releases/2/promote")

    records = client.get("/audit", params={"actor": "admin-0"}).json()[::-1]
    actions = ["searched", "viewed", "exported", "labelled", "erased", "rolled back", "promoted"]
    assert [record["action"] for record in records] == actions
    searched = records[0]["details"]
    assert (searched["crops"][0], searched["images"]) == (
        best,
        [hashlib.sha256(person).hexdigest()],
    )
    assert why.items() <= searched.items()

    exported, previous = client.get("/audit/export").text, ""
    assert "Kim" not in exported
    for *fields, stated in list(csv.reader(io.StringIO(exported)))[1:]:
        previous = hashlib.sha256("\n".join([previous, *fields]).encode()).hexdigest()
        assert previous == stated
    assert client.get("/audit/verify").json()["hash"] == previous


@pytest.mark.parametrize(
    ("harm", "broken_at"),
    [
        (update(journal.audit).filter_by(id=2).values(actor="someone else"), 2),
        (delete(journal.audit).filter_by(id=1), 1),
        (delete(journal.audit).filter_by(id=3), 3),
    ],
)
def test_a_changed_or_removed_record_is_found(anywhere, harm, broken_at):
    put(anywhere, {"a.png": noise(1)})
    labelling.add_labels(anywhere, {1: {"crop_id": 1, "identity": "x"}})
    list(labelling.export_labels(anywhere))
    delete_crop(anywhere, 1)
    assert audit.verify(anywhere).intact
    with anywhere.journal.begin() as connection:
        connection.execute(harm)
    assert audit.verify(anywhere).broken_at == broken_at
