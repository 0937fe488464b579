"""What a route does not take is refused, and never ignored."""

import re

import pytest
from fastapi import FastAPI

from spred_reid.app.routers import ROUTERS
from support import noise, put, stored

ROUTES = [(m, route) for router in ROUTERS for route in router.routes for m in route.methods]
JSON = {"Content-Type": "application/json"}


def detail(response):
    assert response.status_code == 422, response.text
    return response.json()["detail"]


def test_every_route_refuses_an_unknown_field_wherever_it_is_sent(empty, connect):
    client = connect(empty)
    attempts = {
        "query": {"params": {"zebra": "1"}},
        "json": {"json": {"zebra": 1}},
        "form": {"data": {"zebra": "1"}},
        "file": {"files": {"zebra": b"1"}},
        "text": {"content": b"zebra"},
    }
    for method, route in ROUTES:
        url = re.sub(r"{.+?}", "1", route.path)
        for place, attempt in attempts.items():
            response = client.request(method, url, follow_redirects=False, **attempt)
            assert response.status_code == 422, (method, url, place)
            assert " takes " in response.text, (method, url, place)
            if place == "query" or (place != "text" and not route.body_field and url != "/labels"):
                assert "zebra" in response.text, (method, url, place)


def test_a_dry_run_asked_for_in_the_wrong_place_erases_nothing(empty, connect):
    put(empty, {"a.png": noise(1)}, batch="tuesday")
    client = connect(empty)
    said = detail(client.request("DELETE", "/crops/1", json={"dry_run": True}))
    assert "does not take the JSON field `dry_run`" in said
    assert "takes the query parameter `dry_run`" in said
    assert "`dryrun`" in detail(client.post("/erasures?dryrun=true", json={"batch": "tuesday"}))
    assert "`dryrun`" in detail(client.post("/erasures", json={"batch": "tuesday", "dryrun": True}))
    assert len(stored(empty)) == 1


@pytest.mark.parametrize(
    ("path", "sent", "named", "taken"),
    [
        ("/query", {"data": {"crop_id": 1, "cameras": "x"}}, "`cameras`", "`camera`"),
        ("/batches", {"files": {"files": noise(2), "manifests": b"x"}}, "`manifests`", "`files`"),
        ("/labels", {"files": {"file": b"x"}, "data": {"dry": "1"}}, "`dry`", "`dry_run`"),
        (
            "/labels",
            {"json": {"labels": [{"crop_id": 1, "identity": "x", "camera": "hall"}]}},
            "`labels.0.camera`",
            "`identity`",
        ),
        (
            "/labels/pairs",
            {"json": {"pairs": [{"crop_ids": [1, 2], "same": True, "sure": False}]}},
            "`pairs.0.sure`",
            "`same`",
        ),
        ("/updates/estimate", {"json": {"efort": "quick"}}, "`efort`", "`effort`"),
    ],
)
def test_the_refusal_names_the_field_and_those_that_are_taken(
    empty, connect, path, sent, named, taken
):
    refused, _, remedy = detail(connect(empty).post(path, **sent)).partition(" takes ")
    assert (named in refused, taken in remedy) == (True, True)


def test_only_a_list_may_be_given_twice(empty, connect):
    client, files = connect(empty), [("files", noise(1)), ("files", noise(2))]
    nested = b'{"labels": [{"crop_id": 1, "identity": "a", "identity": "b"}]}'
    for response, name in [
        (client.delete("/crops/1?dry_run=true&dry_run=false"), "dry_run"),
        (client.post("/batches", files=files, data={"camera": ["a", "b"]}), "camera"),
        (client.post("/batches", files=[*files, *[("manifest", b"x")] * 2]), "manifest"),
        (client.post("/export", content=b'{"crop_ids":[1],"crop_ids":[2]}', headers=JSON), "ids"),
        (client.post("/labels", content=nested), "labels.0.identity"),
    ]:
        assert f"{name}` more than once" in detail(response)
    times = {"captured_at": ["2027-01-01 10:00", "2027-01-01 11:00"]}
    assert client.post("/batches", files=files, data=times).json()["accepted"] == 2


def test_an_empty_body_counts_as_none(empty, connect):
    client = connect(empty)
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for sent in ({"json": {}}, {"headers": form}, {"headers": JSON}):
        assert client.post("/ui/audit/verify", **sent).status_code == 200


def test_the_published_schema_says_that_no_other_field_is_taken(empty, connect):
    app: FastAPI = connect(empty).app
    schemas = app.openapi()["components"]["schemas"]
    assert schemas["Case"]["additionalProperties"] is False
    assert schemas["Pairs"]["properties"]["pairs"]["items"]["additionalProperties"] is False
    assert "additionalProperties" not in schemas["Ranking"]  # an answer may gain fields


def test_crops_are_listed_by_camera_and_site(empty, connect):
    places = [("north", "hall"), ("north", "gate"), ("south", "hall"), ("north", "hall")]
    for n, (site, camera) in enumerate(places):
        put(empty, {"a.png": noise(n)}, site=site, camera=camera, batch=f"b{n}")
    client = connect(empty)

    def listed(**filters):
        page = client.get("/crops", params=filters).json()
        return [crop["crop_id"] for crop in page["crops"]], page["next"]

    assert listed(camera="Hall") == ([1, 3, 4], None)
    assert listed(camera="hall", limit=2) == ([1, 3], 3)
    assert listed(camera="hall", after=3) == ([4], None)
    assert listed(camera=["hall", "gate"], site="north") == ([1, 2, 4], None)
    assert listed(camera="hall", batch="b2") == ([3], None)
    assert "no camera 'hal'" in client.get("/crops?camera=hal").json()["detail"]
