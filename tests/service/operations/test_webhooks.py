"""Webhooks, against a receiver on loopback."""

import base64
import json
import threading
import time
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from standardwebhooks import Webhook

from spred_reid.catalog import tables, updates
from spred_reid.common import times
from spred_reid.common.errors import InvalidInputError
from spred_reid.service.access import api_keys
from spred_reid.service.operations import webhooks
from spred_reid.service.settings import Settings
from spred_reid.service.updates import requests, schedule
from spred_reid.service.updates.options import Options
from support import backdate, column, noise, put, reopen

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


@pytest.fixture
def receiver():
    """A server that checks signatures. It fails as many requests as `refusals` has items."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            Webhook(SECRET).verify(body, dict(self.headers))
            server.heard.append((self.headers["webhook-id"], json.loads(body)))
            time.sleep(server.delay)
            self.send_response(server.refusals.pop() if server.refusals else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.heard, server.refusals, server.delay = [], [], 0
        server.settings = {
            "webhook_url": f"http://127.0.0.1:{server.server_port}",
            "webhook_secret": SECRET,
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_each_kind_of_news_is_sent_signed_and_once(anywhere, receiver):
    installation = reopen(anywhere, schedule="0 2 * * *", **receiver.settings)
    api_keys.create_key(installation, "old", "admin")
    put(installation, {"a.png": noise(1)}, camera="gate")
    webhooks.deliver(installation)
    assert receiver.heard == []

    backdate(installation, tables.crops)
    backdate(installation, tables.api_keys)
    with installation.database.write() as connection:
        for outcome in ("promoted", "rejected", "unproven", "skipped", None):
            made = updates.enqueue(connection, {}, None, claimed=True)
            ending = {"state": "done" if outcome else "failed", "finished_at": times.now()}
            updates.touch(connection, made, outcome=outcome, **ending)
    for _ in range(2):
        webhooks.deliver(installation)
    endings = ["failed", "missed", "promoted", "rejected", "unproven"]
    assert sorted(message["type"] for _, message in receiver.heard) == [
        "camera.silent",
        *(f"update.{ending}" for ending in endings),
    ]
    (failed,) = (m["data"] for _, m in receiver.heard if m["type"] == "update.failed")
    assert failed["summary"] == "Update 5 failed, so nothing changed."


def test_a_refused_webhook_is_sent_again_later_under_its_id(empty, receiver):
    installation = reopen(empty, **receiver.settings)
    put(installation, {"a.png": noise(1)}, camera="gate")
    backdate(installation, tables.crops)
    receiver.refusals.append(503)
    for _ in range(2):
        webhooks.deliver(installation)
    assert len(receiver.heard) == 1
    backdate(installation, tables.events, "due_at")
    for _ in range(2):
        webhooks.deliver(installation)
    assert receiver.heard == [receiver.heard[0]] * 2


def test_an_update_that_had_to_be_caught_up_is_announced_as_missed(empty, receiver):
    due = times.now() - timedelta(hours=12)
    installation = reopen(empty, schedule=f"0 {due.hour} * * *", **receiver.settings)
    put(installation, {"a.png": noise(1)})
    backdate(installation, tables.batches)
    requests.enqueue(installation, Options(), schedule.last_due(installation.settings, due))
    webhooks.deliver(installation)
    ((_, message),) = receiver.heard
    assert (message["type"], "catch up" in message["data"]["reason"]) == ("update.missed", True)


@pytest.mark.slow
def test_a_slow_receiver_gets_its_event_once(empty, receiver):
    installation = reopen(empty, **receiver.settings)
    put(installation, {"a.png": noise(1)}, camera="gate")
    backdate(installation, tables.crops)
    receiver.delay = 6
    webhooks.deliver(installation)
    assert len(receiver.heard) == 1
    assert column(installation, tables.events.c.due_at) == [None]  # No retry is planned.


def test_a_retry_planned_while_the_clock_was_ahead_is_not_put_off_that_long(empty, receiver):
    installation = reopen(empty, **receiver.settings)
    put(installation, {"a.png": noise(1)}, camera="gate")
    backdate(installation, tables.crops)
    receiver.refusals.append(503)
    webhooks.deliver(installation)
    backdate(installation, tables.events, "due_at", days=-30)
    webhooks.deliver(installation)
    assert len(receiver.heard) == 2


def test_a_webhook_needs_a_secret():
    with pytest.raises(InvalidInputError, match="SPRED_WEBHOOK_SECRET"):
        Settings.load(webhook_url="http://127.0.0.1:1")
