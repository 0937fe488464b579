"""Two real servers and two workers, which share only PostgreSQL, S3 and Milvus."""

import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from spred_reid.service.access import api_keys
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.gallery.query import Query
from spred_reid.service.gallery.search import search
from support import COMMAND, free_port, open_installation, rows_of, running, upload, wait_for


def test_they_learn_and_serve_as_one_and_outlive_each_other(
    trained, cluster, tmp_path, street, station, person
):
    key = api_keys.create_key(trained, "admin", "admin")
    shared = {f"SPRED_{name.upper()}": url for name, url in cluster.items()}
    shared |= {"SPRED_USE_WORKER": "true", "SPRED_SCHEDULE": "off", "SPRED_DEVICE": "cpu"}
    source = {"SPRED_HOME": str(trained.settings.home)}
    subprocess.run([*COMMAND, "move"], env=os.environ | shared | source, check=True)

    with ExitStack() as stack:

        def serve(name):
            settings = shared | {"SPRED_HOME": str(tmp_path / name)}
            process, client = stack.enter_context(
                running([*COMMAND, "serve"], free_port(), **settings)
            )
            client.headers["Authorization"] = f"Bearer {key}"
            return process, client

        def query(client, image=person):
            return client.post("/query", files={"image": image}).raise_for_status().json()

        def keep_asking(client, stop):
            seen = set()
            while not stop.wait(0.2):
                seen.add(query(client)["release"])
            return seen | {query(client)["release"]}

        for name in ("worker-1", "worker-2"):
            settings = os.environ | shared | {"SPRED_HOME": str(tmp_path / name)}
            stack.callback(
                stack.enter_context(subprocess.Popen([*COMMAND, "worker"], env=settings)).kill
            )
        (first_process, first), (second_process, second) = serve("first"), serve("second")

        upload(first, station, rows_of(station / "train.csv")[:300], name="night", use="train")
        upload(first, station, rows_of(station / "gallery.csv")[:50], name="day", use="search")
        wait_for(lambda: query(second)["searched"] == 250)

        stop, pool = threading.Event(), stack.enter_context(ThreadPoolExecutor(1))
        stack.callback(stop.set)
        asking = pool.submit(keep_asking, second, stop)
        started = first.post("/updates", json={"iterations": 20}).json()["id"]
        wait_for(lambda: first.get(f"/updates/{started}").json()["state"] == "running")
        following = second.post("/updates", json={"iterations": 20}).json()["id"]
        first_process.kill()

        def both_ended():
            # The later one is read first, so that it cannot have started between the two reads.
            later, earlier = (second.get(f"/updates/{n}").json() for n in (following, started))
            assert earlier["finished_at"] or later["state"] == "queued"
            return later["finished_at"] and (earlier, later)

        earlier, later = wait_for(both_ended)
        assert (earlier["release"], later["outcome"]) == (2, "skipped")
        second.post("/releases/2/promote", params={"force": True}).raise_for_status()
        wait_for(lambda: query(second)["release"] == 2)
        stop.set()
        assert asking.result() == {1, 2}

        _, first = serve("restarted")
        second_process.kill()
        images = [(street / row["file"]).read_bytes() for row in rows_of(street / "query.csv")]
        answers = [{m["crop_id"] for m in query(first, image)["matches"]} for image in images]

    embedded = LiveGallery(open_installation(tmp_path / "local", **cluster | {"milvus_url": None}))
    exact = [
        {m.crop_id for m in search(embedded, Query([("q", i)]), embedded.installation).matches}
        for i in images
    ]
    assert sum(len(a & b) for a, b in zip(answers, exact, strict=True)) >= 0.99 * 10 * len(images)
