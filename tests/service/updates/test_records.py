"""The audit log says who changed what the service learns from, and which release it serves."""

import pytest

from spred_reid.common.times import now
from spred_reid.service.updates import requests, schedule
from spred_reid.service.updates.inputs import selection
from spred_reid.service.updates.options import Options
from support import reopen, run_update


def records(client, actor="admin-0"):
    found = client.get("/audit", params={"actor": actor}).json()
    return [(record["action"], record["details"]) for record in reversed(found)]


def test_setting_a_batch_aside_and_letting_it_in_are_recorded(trained, connect):
    client = connect(trained)
    for aside in (True, False):
        client.patch("/batches/street", json={"set_aside": aside}).raise_for_status()
    client.patch("/batches/nowhere", json={"set_aside": True})
    details = {"batch": "street", "site": "default"}
    assert records(client) == [("set aside", details), ("let in", details)]


def test_starting_and_cancelling_an_update_are_recorded(empty, connect):
    client = connect(reopen(empty, use_worker=True))
    assert [client.post("/updates", json={"seed": 7}).status_code for _ in "ab"] == [202, 409]
    assert [client.post("/updates/1/cancel").status_code for _ in "ab"] == [202, 409]
    assert records(client) == [
        ("update started", {"update": 1, "options": {"seed": 7}}),
        ("update cancelled", {"update": 1}),
    ]


def test_stopping_an_update_with_ctrl_c_is_recorded(empty, connect, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(selection, "gather", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_update(empty.used_by("operator"))
    assert records(connect(empty), "operator")[-1] == ("update cancelled", {"update": 1})


def test_a_scheduled_update_is_recorded_with_its_time(empty, connect):
    due = schedule.last_due(reopen(empty, schedule="0 2 * * *").settings, now())
    requests.enqueue(empty, Options(), due)
    started = ("update started", {"update": 1, "scheduled_for": due.isoformat()})
    assert started in records(connect(empty), "system")


def test_force_is_recorded_when_it_overrules_something(retrained, connect):
    client = connect(retrained)
    for release_id in (1, 2):
        client.post(f"/releases/{release_id}/promote?force=true").raise_for_status()
    assert records(client) == [
        ("forced", {"release": 1, "overruled": ["was not judged against the live one"]}),
        ("promoted", {"release": 1, "replacing": 2}),
        ("promoted", {"release": 2, "replacing": 1}),
    ]


def test_recalibrating_is_recorded(trained, connect):
    client = connect(trained)
    people = client.post("/releases/calibrate").json()["calibrated_on"]
    assert records(client) == [("calibrated", {"release": 1, "people": people})]
