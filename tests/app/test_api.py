import re
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from fnmatch import fnmatchcase
from functools import partial

import pytest
from PIL import Image

from spred_reid.app.routers import ROUTERS
from spred_reid.catalog import updates
from spred_reid.indexer import images
from spred_reid.indexer.budget import Budget
from spred_reid.service.access import api_keys
from spred_reid.service.updates import requests
from spred_reid.service.updates.options import Options
from support import encode, noise, put, reopen, wait_for

VIEWERS = {"investigator", "annotator"}
STAFF = VIEWERS | {"auditor"}
# Who may call each route besides an admin. A route that is not listed is for admins alone.
ALLOWED = {
    "post /query": {"investigator"},
    "post /export": {"investigator"},
    "* /ui/search*": {"investigator"},
    "post /batches": {"camera"},
    "get /batches": VIEWERS,
    "get /cameras": VIEWERS,
    "get /crops": VIEWERS,
    "get /crops/{crop_id}/image": VIEWERS,
    "* /labels*": {"annotator"},
    "get /identities*": {"annotator"},
    "post /identities*": {"annotator"},
    "get /ui/label": {"annotator"},
    "* /ui/contradictions*": {"annotator"},
    "* /ui/identities*": {"annotator"},
    "post /route": {"investigator"},
    "get /cameras/maps": {"investigator"},
    "post /holds": {"investigator"},
    "get /holds": {"auditor"},
    "get /audit*": {"auditor"},
    "* /ui/audit*": {"auditor"},
    "get /status": STAFF,
    "get /metrics": STAFF,
    "get /": STAFF | {"camera"},
    "post /ui/sign-out": STAFF | {"camera"},
}


def bearer(installation, role):
    return {"Authorization": f"Bearer {api_keys.create_key(installation, role, role)}"}


def assert_problem(response, status, cause):
    assert response.headers["content-type"] == "application/problem+json"
    assert (response.status_code, response.json()["status"]) == (status, status)
    assert cause in response.json()["detail"]


def test_every_route_admits_just_its_roles(empty, connect):
    client = connect(empty)
    keys = {role: bearer(empty, role) for role in STAFF | {"camera"}}
    routes = [(m, route.path) for r in ROUTERS for route in r.routes for m in route.methods]
    for method, path in routes:
        if path in {"/healthz", "/readyz", "/ui/sign-in"}:
            continue
        ask = partial(client.request, method, re.sub(r"{.+?}", "1", path), follow_redirects=False)
        for stranger in ("", "Bearer wrong", "Basic abc"):
            response = ask(headers={"Authorization": stranger, "Cookie": "spred_session=wrong"})
            if path == "/" or path.startswith("/ui/"):
                assert (response.status_code, response.headers["Location"]) == (303, "/ui/sign-in")
            else:
                assert_problem(response, 401, "keys create")
        admitted = {role for role, key in keys.items() if ask(headers=key).status_code != 403}
        name = f"{method.lower()} {path}"
        wanted = [roles for pattern, roles in ALLOWED.items() if fnmatchcase(name, pattern)]
        assert admitted == set().union(*wanted), name


def test_probes_and_docs_need_no_key_and_no_internet(empty, connect):
    client = connect(empty)
    del client.headers["Authorization"]
    page = client.get("/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(assets) >= 2
    assert "://" not in page
    assert all(client.get(url).is_success for url in [*assets, "/healthz", "/readyz"])


def test_a_camera_cannot_label_through_a_manifest(empty, connect):
    files = {"files": ("a.png", noise(1)), "manifest": b"file,camera,identity\na.png,1,x"}
    response = connect(empty).post("/batches", files=files, headers=bearer(empty, "camera"))
    assert_problem(response, 403, "labels crops")


def test_a_query_before_the_first_release_gets_the_remedy(empty, connect):
    assert_problem(connect(empty).post("/query", files={"image": noise(1)}), 503, "POST /updates")


def test_bad_requests_name_their_cause(trained, connect, person):
    client, image = connect(trained), {"image": person}
    for response, status, cause in [
        (client.post("/query"), 422, "Send them as `image`"),
        (client.post("/query", files={"image": ("cut.jpg", person[:900])}), 422, "cut.jpg"),
        (client.post("/query", files=image, data={"k": 2049}), 422, "1000"),
        (client.post("/query", files=image, data={"since": "1/2/2027"}), 422, "ambiguous"),
        (client.post("/query", data={"crop_id": 99_999}), 404, "no crop 99999"),
        (client.post("/batches", files={"files": ("cut.jpg", person[:900])}), 422, "cut.jpg"),
        (client.post("/batches", files={"files": person}, data={"use": "x"}), 422, "use"),
        (client.post("/batches", files={"files": person}, data={"name": "a\0"}), 422, "control"),
        (client.post("/labels", content="{"), 422, "JSON"),
        (client.post("/labels", files={"file": b"a,b"}), 422, "no header row"),
        (client.post("/updates", json={"iterations": 0}), 422, "iterations"),
        (client.get(f"/crops/{2**70}/image"), 422, "crop_id"),
        (client.get("/updates/9"), 404, "no update 9"),
        (client.post("/releases/9/promote"), 404, "no release 9"),
        (client.post("/releases/rollback"), 409, "no earlier release"),
        (client.get("/nowhere"), 404, "/docs"),
    ]:
        assert_problem(response, status, cause)


@pytest.mark.parametrize("declared", [True, False])
def test_an_oversized_request_is_refused(empty, connect, declared):
    body = bytes(2**20 + 1)
    client = connect(reopen(empty, max_upload_mib=1))
    assert_problem(client.post("/labels", content=body if declared else iter([body])), 413, "1 MiB")


def test_an_upload_becomes_searchable_and_a_deletion_holds(trained, connect, person):
    client = connect(trained)
    fields = {"name": "<b>", "site": "north", "camera": "007", "track": "3"}
    fields |= {"captured_at": "2027-01-31T14:05:00+01:00"}
    files = [("files", ("née.jpg", person)), ("files", ("bad.jpg", b"x"))]
    response = client.post("/batches", files=files, data=fields)
    (crop_id,) = response.json()["crop_ids"]
    assert (response.status_code, response.json()["rejected"][0]["file"]) == (201, "bad.jpg")
    sheet = {"file": "file;identity\nnée.jpg;x".encode()}
    assert client.post("/labels", files=sheet, data={"batch": "<b>"}).json()["accepted"] == 1

    def matches():
        return client.post("/query", files={"image": person}, data={"site": "north"}).json()[
            "matches"
        ]

    assert wait_for(matches) == [
        {
            "rank": 1,
            "crop_id": crop_id,
            "score": pytest.approx(1, abs=1e-4),
            "cosine": pytest.approx(1, abs=1e-4),
            "basis": [],
            "likely": False,
            "span": None,
            "batch": "<b>",
            "file": "née.jpg",
            "site": "north",
            "camera": "007",
            "captured_at": "2027-01-31T13:05:00Z",
            "track": "3",
            "identity": "x",
        }
    ]
    picture = client.get(f"/crops/{crop_id}/image")
    assert (picture.content, picture.headers["content-type"]) == (person, "image/jpeg")
    assert "<b>,née.jpg,x,north" in client.get("/labels").text

    assert client.delete(f"/crops/{crop_id}").json()["crops"] == 1
    assert matches() == []
    assert client.get(f"/crops/{crop_id}/image").status_code == 404


def test_queries_keep_to_one_core_during_an_update_and_answer_the_same(trained, connect, person):
    client = connect(trained)
    before = client.post("/query", files={"image": person}).json()
    update_id = requests.enqueue(trained, Options())
    with trained.database.write() as connection:
        updates.try_start(connection, update_id)
    wait_for(lambda: client.app.state.live.busy)
    assert client.post("/query", files={"image": person}).json() == before


def test_listings_are_paged(trained, connect):
    client, seen, after = connect(trained), [], 0
    while after is not None:
        page = client.get("/crops", params={"batch": "gallery", "limit": 50, "after": after}).json()
        seen.append(len(page["crops"]))
        after = page["next"]
    assert seen == [50] * 4


def test_status_and_metrics_show_what_is_really_in_use(trained, connect, person):
    client = connect(trained)
    client.post("/query", files={"image": person})
    status = client.get("/status").json()
    assert (status["release"], status["device"]) == (1, "cpu")
    assert status["serving"]["provider"] == "CPUExecutionProvider"
    assert (status["counts"]["searchable"], status["last_update"]["outcome"]) == (200, "promoted")
    metrics = client.get("/metrics").text
    assert 'spred_request_seconds_count{method="POST",route="/query",status="200"} 1.0' in metrics
    assert "spred_indexed_crops 200.0" in metrics


def test_an_update_started_over_http_runs_in_its_own_process(trained, connect):
    client = connect(trained)
    started = client.post("/updates", json={"effort": "quick"})
    assert started.status_code == 202
    wait_for(lambda: client.get(started.headers["location"]).json()["finished_at"])
    done = client.get(f"/updates/{started.json()['id']}").json()
    assert (done["state"], done["progress"], done["outcome"]) == ("done", 1, "skipped")


def test_overload_is_refused_at_once_and_leaves_other_routes_free(trained, connect, person):
    client, go = connect(reopen(trained, cores=1, max_waiting_queries=2)), threading.Event()
    queue = client.app.state.queue

    def query():
        return client.post("/query", files={"image": person})

    with ThreadPoolExecutor(2) as pool:
        try:
            for _ in range(2):  # takes both of the threads
                client.portal.start_task_soon(queue.run, go.wait)
            waiting = [pool.submit(query) for _ in range(2)]
            wait_for(lambda: queue.length == 4)
            refused = query()
            assert client.get("/status").is_success
        finally:
            go.set()
    assert_problem(refused, 429, "Try again")
    assert refused.headers["Retry-After"] == "1"
    assert [answer.result().status_code for answer in waiting] == [200, 200]
    assert query().is_success


def test_reranking_changes_the_order_but_not_the_verdict(trained, connect, person):
    client = connect(trained)
    plain, reranked, few = (
        client.post("/query", files={"image": person}, data=data).json()
        for data in ({"k": 200, "rerank": False}, {"k": 200}, {"k": 5})
    )
    scores = [match["score"] for match in reranked["matches"]]
    before, after = ([(m["crop_id"], m["cosine"]) for m in r["matches"]] for r in (plain, reranked))
    assert scores == sorted(scores, reverse=True)
    assert before != after
    assert before == sorted(before, key=lambda found: -found[1])
    assert all((m["score"], m["basis"]) == (m["cosine"], []) for m in plain["matches"])
    assert sorted(before) == sorted(after)
    assert few["matches"] == reranked["matches"][:5]
    assert plain["verdict"] == reranked["verdict"] == few["verdict"]


def test_a_sign_in_acts_only_from_our_own_pages_and_ends_on_signing_out(empty, connect):
    client = connect(empty)
    key = client.headers.pop("Authorization").removeprefix("Bearer ")
    foreign = client.post(
        "/ui/sign-in", data={"key": key}, headers={"Sec-Fetch-Site": "cross-site"}
    )
    assert (foreign.status_code, dict(client.cookies)) == (403, {})
    response = client.post("/ui/sign-in", data={"key": key}, follow_redirects=False)
    cookie = response.headers["Set-Cookie"]
    assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, key in cookie) == (True, True, False)
    assert client.get("/status").is_success
    assert_problem(client.post("/releases/rollback"), 403, "own pages")
    assert client.post("/ui/sign-out", headers={"HX-Request": "true"}).is_success
    assert client.get("/status", headers={"Cookie": cookie.partition(";")[0]}).status_code == 401


def test_uploads_that_wait_to_be_decoded_leave_other_routes_free(empty, connect, monkeypatch):
    monkeypatch.setattr(images, "_BUDGET", Budget(10**6))
    large, client = encode(Image.new("1", (1000, 1000))), connect(empty)
    put(empty, {"a.png": noise(1)})
    with ThreadPoolExecutor(46) as pool:
        with images.decoded(large):
            uploads = [
                pool.submit(client.post, "/batches", files={"files": large}) for _ in range(45)
            ]
            assert not wait(uploads, 2).done
            assert pool.submit(client.get, "/crops/1/image").result(60).content == noise(1)
        assert all(upload.result().is_success for upload in uploads)
