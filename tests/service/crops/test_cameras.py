import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from standardwebhooks import Webhook

from spred_reid.catalog import tables, updates
from spred_reid.common.errors import ConflictError, InvalidInputError
from spred_reid.service.access import api_keys
from spred_reid.service.crops import cameras
from spred_reid.service.crops.cameras import Change
from spred_reid.service.operations import webhooks
from spred_reid.service.settings import Settings
from support import ask, backdate, noise, put, reopen

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


@pytest.fixture
def receiver():
    """A server that checks signatures. It fails as many requests as `refusals` has items."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            Webhook(SECRET).verify(body, dict(self.headers))
            server.heard.append((self.headers["webhook-id"], json.loads(body)))
            self.send_response(server.refusals.pop() if server.refusals else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.heard, server.refusals = [], []
        server.settings = {
            "webhook_url": f"http://127.0.0.1:{server.server_port}",
            "webhook_secret": SECRET,
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_renamed_camera_takes_both_names_and_knows_its_duplicates(anywhere):
    put(anywhere, {"a.png": noise(1)}, camera="cam-7")
    put(anywhere, {"b.png": noise(2)}, camera="cam-8")
    cameras.change(anywhere, 1, Change(name="Hall"))
    again = [
        put(anywhere, {"a.png": noise(1)}, camera=name).duplicates for name in ("CAM-7", "hall")
    ]
    assert again == [1, 1]
    assert {(c.name, c.crops) for c in cameras.list_cameras(anywhere)} == {
        ("Hall", 1),
        ("cam-8", 1),
    }
    with pytest.raises(ConflictError, match="Another camera"):
        cameras.change(anywhere, 2, Change(name="cam-7"))


def test_a_disabled_camera_is_turned_away_and_never_silent(anywhere):
    put(anywhere, {"a.png": noise(1)}, camera="gate")
    backdate(anywhere, tables.crops)
    assert [(c.silent, c.crops_last_day) for c in cameras.list_cameras(anywhere)] == [(True, 0)]
    cameras.change(anywhere, 1, Change(disabled=True))
    assert "disabled" in put(anywhere, {"b.png": noise(2)}, camera="gate").rejected[0].reason
    assert put(anywhere, {"b.png": noise(2)}, camera="gate", site="elsewhere").accepted == 1
    assert not any(camera.silent for camera in cameras.list_cameras(anywhere))


def test_a_no_match_names_the_silent_cameras_that_were_searched(trained):
    first, second, *_ = (camera.name for camera in cameras.list_cameras(trained))
    backdate(trained, tables.crops)
    put(trained, {"new.png": noise(1)}, camera=second)
    ranking = ask(reopen(trained, false_match_rate=1e-9), noise(2), cameras=[first, second])
    assert (ranking.verdict, [c.name for c in ranking.silent_cameras]) == ("no_match", [first])


def test_each_kind_of_news_is_sent_signed_and_once(anywhere, receiver):
    home = reopen(anywhere, schedule="0 2 * * *", **receiver.settings)
    api_keys.create_key(home, "old", "admin")
    put(home, {"a.png": noise(1)}, camera="gate")
    webhooks.tend(home)
    assert receiver.heard == []

    backdate(home, tables.crops)
    backdate(home, tables.api_keys)
    with home.database.write() as connection:
        for outcome in ("promoted", "rejected", "unproven", "skipped", None):
            made = updates.enqueue(connection, {}, None, claimed=True)
            ending = {"state": "done" if outcome else "failed", "finished_at": tables.now()}
            updates.touch(connection, made, outcome=outcome, **ending)
    for _ in range(2):
        webhooks.tend(home)
    endings = ["failed", "missed", "promoted", "rejected", "unproven"]
    assert sorted(message["type"] for _, message in receiver.heard) == [
        "camera.silent",
        *(f"update.{ending}" for ending in endings),
    ]


def test_a_refused_webhook_is_sent_again_later_under_its_id(empty, receiver):
    home = reopen(empty, **receiver.settings)
    put(home, {"a.png": noise(1)}, camera="gate")
    backdate(home, tables.crops)
    receiver.refusals.append(503)
    for _ in range(2):
        webhooks.tend(home)
    assert len(receiver.heard) == 1
    backdate(home, tables.events, "due_at")
    for _ in range(2):
        webhooks.tend(home)
    assert receiver.heard == [receiver.heard[0]] * 2


def test_a_webhook_needs_a_secret():
    with pytest.raises(InvalidInputError, match="SPRED_WEBHOOK_SECRET"):
        Settings.load(webhook_url="http://127.0.0.1:1")
