"""Two nights in the life of a real two-worker server, driven over HTTP alone."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from spred_reid.service.access import api_keys
from support import COMMAND, free_port, rows_of, running, upload, wait_for

NIGHT = 480  # crops; the scheduler keeps firing, but skips until the last of a night's have come


def mean_average_precision(client, street):
    who = {row["file"]: row["identity"] for row in rows_of(street / "gallery.csv")}
    precisions = []
    for row in rows_of(street / "query.csv"):
        image = {"image": (street / row["file"]).read_bytes()}
        matches = client.post("/query", files=image, data={"k": 200}).json()["matches"]
        right = [who[m["file"]] == row["identity"] for m in matches if m["camera"] != row["camera"]]
        ranks = np.flatnonzero(right) + 1
        precisions.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return 100 * np.mean(precisions)


def in_the_dark(dataset, folder):
    """A night's crops with no colour, which leave the next night much to teach."""
    rows = rows_of(dataset / "train.csv")[:NIGHT]
    (folder / "crops").mkdir()
    for row in rows:
        Image.open(dataset / row["file"]).convert("L").save(folder / row["file"])
    return folder, rows


def test_the_service_improves_by_itself_under_traffic(empty, street, station, person, tmp_path):
    settings = {
        "SPRED_HOME": str(empty.settings.home),
        "SPRED_BACKBONE": "tiny",
        "SPRED_ITERATIONS": "150",
        "SPRED_SCHEDULE": "*/10 * * * * *",
        "SPRED_MIN_PENDING_CROPS": str(NIGHT),
    }
    with running([*COMMAND, "serve", "--workers", "2"], free_port(), **settings) as (_, client):
        client.headers["Authorization"] = f"Bearer {api_keys.create_key(empty, 'admin', 'admin')}"
        client.headers["Connection"] = "close"  # so that both workers are asked

        def query():
            return client.post("/query", files={"image": person})

        upload(client, street, rows_of(street / "gallery.csv"), name="gallery", use="search")
        upload(client, *in_the_dark(station, tmp_path), name="monday", use="train")
        wait_for(lambda: query().status_code != 503)
        first = query().json()
        assert (first["release"], first["verdict"]) == (1, "uncalibrated")
        before = mean_average_precision(client, street)

        answers, stop = [], threading.Event()

        def keep_asking():
            while not stop.wait(0.02):
                answers.append(query())

        with ThreadPoolExecutor(1) as pool:
            asking = pool.submit(keep_asking)
            try:
                labels = rows_of(street / "labels.csv")
                labelled = {row["file"] for row in labels}
                rows = sorted(
                    rows_of(street / "train.csv"), key=lambda r: r["file"] not in labelled
                )
                upload(client, street, rows[:400], name="tuesday", use="train")
                assert client.post("/labels", json={"labels": labels}).json()["accepted"] == 400
                upload(client, street, rows[400:900], name="tuesday")
                wait_for(lambda: answers and answers[-1].json().get("release") == 2)
            finally:
                stop.set()
            asking.result()

        second = query().json()
        assert {answer.status_code for answer in answers} == {200}
        assert all(answer.json() in (first, second) for answer in answers)
        assert second["verdict"] != "uncalibrated"
        assert mean_average_precision(client, street) > before + 10

        last = client.get("/status").json()["last_update"]["id"]
        times = [client.get(f"/updates/{n}").json()["scheduled_for"] for n in range(1, last + 1)]
        assert None not in times
        assert len(set(times)) == len(times)
        assert len(client.get("/releases").json()) == 2
        counted = 'spred_request_seconds_count{method="POST",route="/batches",status="201"} 4.0'
        assert counted in client.get("/metrics").text

        assert client.post("/releases/rollback").is_success
        assert [query().json() for _ in range(6)] == [first] * 6
