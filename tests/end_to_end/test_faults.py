"""Kill the server, the updater and commands at random under a mixed load, and fill the disk.

FAULT_KILLS=200 pytest tests/end_to_end/test_faults.py makes the long run.
"""

import os
import random
import resource
import subprocess
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx2
import psutil

from spred_reid.catalog import tables
from spred_reid.service.access import api_keys, audit
from spred_reid.service.crops import browse
from spred_reid.service.operations import doctor
from spred_reid.service.storage import image_store
from support import COMMAND, ask, backdate, free_port, noise, running, wait_for

KILLS = int(os.environ.get("FAULT_KILLS", 9))


class Load:
    """What was acknowledged, and so must hold whatever happens next."""

    def __init__(self, installation, client, probe):
        self.home, self.client, self.probe = installation, client, probe
        self.crops, self.labels, self.erased = {}, {}, set()
        self.cosines, self.seeds = defaultdict(set), count()

    def fresh(self, number):
        return {f"{seed}.png": noise(seed) for seed in (next(self.seeds) for _ in range(number))}

    def doom(self, rng):
        """A crop of which nothing is promised until its erasure is acknowledged."""
        crop_id = rng.choice(list(self.crops))
        self.crops.pop(crop_id, None)
        return crop_id

    def act(self, rng):
        choice, client = rng.random(), self.client
        if choice < 0.25 or len(self.crops) < 9:
            files = self.fresh(3)
            sent = [("files", item) for item in files.items()]
            answer = client.post(
                "/batches", files=sent, data={"name": "load", "camera": rng.choice("ab")}
            )
            self.crops |= zip(
                answer.raise_for_status().json()["crop_ids"], files.values(), strict=True
            )
        elif choice < 0.45:
            crop_id, who = rng.choice(list(self.crops)), f"p{rng.random()}"
            self.labels.pop(crop_id, None)
            answer = client.post(
                "/labels", json={"labels": [{"crop_id": crop_id, "identity": who}]}
            )
            if answer.raise_for_status().json()["accepted"]:
                self.labels[crop_id] = who
        elif choice < 0.55:
            crop_id = self.doom(rng)
            client.delete(f"/crops/{crop_id}").raise_for_status()
            self.erased.add(crop_id)
        elif choice < 0.6:
            path = rng.choice(["rollback", "2/promote?force=true"])
            assert client.post(f"/releases/{path}").status_code in {200, 409}
        else:
            erased = set(self.erased)
            answer = client.post("/query", files={"image": self.probe}, data={"k": 1000})
            ranking = answer.raise_for_status().json()
            for match in ranking["matches"]:
                assert match["crop_id"] not in erased
                self.cosines[ranking["release"], match["crop_id"]].add(match["cosine"])

    def keep_on(self, stop):
        rng = random.Random(1)
        while not stop.wait(0.03):
            with suppress(httpx2.TransportError):
                self.act(rng)

    def command(self, rng, folder):
        """Arguments, and what to note if they succeed."""
        kind = rng.choice(["ingest", "labels", "erase", "swap", "backup"])
        if kind == "ingest":
            folder.mkdir()
            for name, data in (files := self.fresh(30)).items():
                (folder / name).write_bytes(data)

            def note():
                crops = browse.list_crops(self.home, batch=folder.name, after=0, limit=99).crops
                assert len(crops) == len(files)
                self.crops |= {crop.crop_id: files[crop.file] for crop in crops}

            return ["ingest", folder, "--batch", folder.name], note
        if kind == "labels":
            (crop,) = browse.describe(self.home, [rng.randint(1201, 1400)])
            self.labels.pop(crop.crop_id, None)
            folder.write_text(f"file,identity\n{crop.file},{folder.name}")
            return ["labels", "import", folder], lambda: self.labels.update(
                {crop.crop_id: folder.name}
            )
        if kind == "erase":
            crop_id = self.doom(rng)
            return ["erase", "--crop", crop_id, "--yes"], lambda: self.erased.add(crop_id)
        swap = ["releases", *rng.choice([["rollback"], ["promote", 2, "--force"]])]
        return swap if kind == "swap" else ["backup", folder], lambda: None


def let_run(command, seconds):
    """Counted from when it has opened the catalogue, so that few are killed while importing."""
    with suppress(psutil.Error, subprocess.TimeoutExpired):
        opened = psutil.Process(command.pid).open_files
        wait_for(lambda: command.poll() is not None or "catalog.db" in str(opened()), pause=0.01)
        command.wait(seconds)


def kill_family(process):
    with suppress(psutil.NoSuchProcess):
        family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
        for member in family:
            member.kill()
    process.wait()


def test_nothing_acknowledged_is_lost_and_nothing_erased_returns(retrained, person, tmp_path):
    installation, rng, port = retrained, random.Random(0), free_port()
    settings = {
        "SPRED_HOME": str(installation.settings.home),
        "SPRED_SCHEDULE": "off",
        "SPRED_KEEP_RELEASES": "999",
    }
    settings |= {
        "SPRED_MIN_PENDING_CROPS": "8",
        "SPRED_MAX_PENDING_CROPS": "60",
        "SPRED_ITERATIONS": "8",
    }
    key = {"Authorization": f"Bearer {api_keys.create_key(installation, 'load', 'admin')}"}
    client = httpx2.Client(
        base_url=f"http://127.0.0.1:{port}", headers=key, timeout=240, trust_env=False
    )
    load, stop, kills = Load(installation, client, person), threading.Event(), Counter()

    def start(*arguments):
        return subprocess.Popen([*COMMAND, *map(str, arguments)], env=os.environ | settings)

    def start_server():
        server, answers = start("serve", "--port", port), sum(map(len, [load.crops, load.erased]))
        wait_for(lambda: len(load.crops) + len(load.erased) > answers + 8 or working.done())
        return server

    with client, ThreadPoolExecutor(1) as pool:
        working = pool.submit(load.keep_on, stop)
        server, updater, updater_dies = start_server(), start("update"), time.monotonic() + 3
        try:
            for turn in count():
                if kills.total() >= KILLS or working.done():
                    break
                if updater.poll() is not None or time.monotonic() > updater_dies:
                    kills["updater"] += updater.poll() is None
                    kill_family(updater)
                    backdate(
                        installation, tables.updates, "heartbeat_at"
                    )  # rather than wait for its lease
                    updater, updater_dies = (
                        start("update"),
                        time.monotonic() + rng.expovariate(1 / 12),
                    )
                if rng.random() < 0.25:
                    time.sleep(rng.random())
                    kills["server"] += 1
                    kill_family(server)
                    server = start_server()
                    continue
                arguments, note = load.command(rng, tmp_path / f"turn-{turn}")
                command = start(*arguments)
                let_run(command, rng.expovariate(1 / 0.25))
                if command.poll() is None:
                    kills["command"] += 1
                    kill_family(command)
                elif command.returncode == 0:
                    note()
        finally:
            stop.set()
            working.result()
            for process in (server, updater):
                kill_family(process)
    backdate(installation, tables.updates, "heartbeat_at")

    print(kills, f"{len(load.crops)} crops, {len(load.labels)} labels, {len(load.erased)} erasures")
    assert doctor.examine(installation).healthy
    assert doctor.examine(installation).findings == []
    assert image_store.crop_images(installation, [*load.crops, *load.erased]) == load.crops
    promised = {i: who for i, who in load.labels.items() if i in load.crops or i <= 1400}
    assert {
        c.crop_id: c.identity for c in browse.describe(installation, list(promised))
    } == promised
    assert ask(installation, person).searched >= 200 + len(load.crops)
    # A model asked with another release's index would give a crop a second score.
    assert max(max(seen) - min(seen) for seen in load.cosines.values()) < 1e-4


def test_with_a_full_disk_search_goes_on_and_writes_are_refused_whole(trained, person):
    key = api_keys.create_key(trained, "admin", "admin")
    settings = {"SPRED_HOME": str(trained.settings.home), "SPRED_SCHEDULE": "off"}
    with running([*COMMAND, "serve"], free_port(), **settings) as (server, client):
        client.headers["Authorization"] = f"Bearer {key}"
        before, limit = client.post("/query", files={"image": person}).json(), resource.RLIMIT_FSIZE
        usual = resource.prlimit(server.pid, limit, (1, resource.RLIM_INFINITY))

        def writes():
            yield client.post("/batches", files={"files": noise(1)})
            yield client.post("/labels", json={"labels": [{"crop_id": 1, "identity": "x"}]})
            yield client.delete("/crops/2")

        assert [(w.status_code, "free space" in w.text) for w in writes()] == [(503, True)] * 3
        assert client.post("/query", files={"image": person}).json() == before
        resource.prlimit(server.pid, limit, usual)
        assert all(write.is_success for write in writes())
    assert doctor.examine(trained).healthy
    assert len(audit.list_records(trained, before=0, limit=9, actor=None, action="searched")) == 2
