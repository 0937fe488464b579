"""Helpers shared by the tests. Every picture here is synthetic."""

import csv
import io
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from sqlalchemy import select

from spred_reid.formats import detect
from spred_reid.formats.files import uploaded
from spred_reid.formats.records import File, Reading
from spred_reid.formats.sheets.sheets import write_sheet
from spred_reid.service.access import api_keys
from spred_reid.service.crops import browse
from spred_reid.service.gallery import profiling
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.gallery.query import Query
from spred_reid.service.gallery.search import search
from spred_reid.service.ingest import ingest
from spred_reid.service.ingest.batch_writer import Defaults
from spred_reid.service.installation import Installation
from spred_reid.service.labels import labelling
from spred_reid.service.operations import doctor
from spred_reid.service.privacy import erasure, targets
from spred_reid.service.settings import Settings
from spred_reid.service.storage import image_store
from spred_reid.service.updates import requests, runner
from spred_reid.service.updates.building import trainer_process
from spred_reid.service.updates.options import Options

COMMAND = [str(Path(sys.executable).with_name("spred-reid"))]


def service(name):
    """Where a real server or program is, or else skip the test."""
    return os.environ.get(f"TEST_{name}") or pytest.skip(
        f"TEST_{name} is not set; `.ci/with-services make test` starts the servers"
    )


def open_installation(home, **settings):
    defaults = {"backbone": "tiny", "schedule": "off", "timezone": "UTC", "device": "cpu"}
    return Installation(Settings(home=home, **defaults | settings))


def reopen(installation, **settings):
    stores = installation.settings.model_dump(
        include={"home", "database_url", "blob_url", "milvus_url"}
    )
    return open_installation(**stores | settings)


def encode(image, format="PNG", **options):
    data = io.BytesIO()
    image.save(data, format, **options)
    return data.getvalue()


def noise(seed):
    """A small PNG that differs for every seed."""
    return encode(Image.fromarray(np.random.default_rng(seed).integers(0, 255, (16, 8, 3), "u1")))


def unit_rows(rng, *shape):
    rows = rng.normal(size=shape).astype(np.float32)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def rows_of(manifest):
    with manifest.open(newline="") as stream:
        return list(csv.DictReader(stream))


def given(has_camera=True, manifest=None, annotations=None, **reading):
    """What comes with some files. The manifest and the annotations are bytes."""
    described = (data and in_memory("described", data) for data in (manifest, annotations))
    return detect.Given(image_store.read_frame, Reading(**reading), has_camera, *described)


def put(installation, files, how=None, dry_run=False, **defaults):
    """Ingest {name: bytes}."""
    uploads = [in_memory(name, data) for name, data in files.items()]
    with detect.from_files(uploads, how or given()) as source:
        return ingest.ingest(installation, source, Defaults(**defaults), dry_run=dry_run)


def put_manifest(installation, path, how=None, **defaults):
    with detect.from_path(path, how or given()) as source:
        result = ingest.ingest(installation, source, Defaults(**defaults))
    profiling.catch_up(installation)
    return result


def load_labels(installation, data, batch=None, name="labels.csv", dry_run=False, **reading):
    file = in_memory(name, data if isinstance(data, bytes) else data.encode())
    return labelling.import_labels(
        installation, file, batch=batch, reading=Reading(**reading), dry_run=dry_run
    )


def delete_crop(installation, crop_id):
    return erasure.erase(installation, targets.Target(crop_ids=[crop_id]))


def stored(installation):
    return browse.list_crops(installation, batch=None, after=0, limit=1000).crops


def put_night(installation, dataset, batch, site=None):
    put_manifest(installation, dataset / "train.csv", batch=batch, site=site, use="train")
    load_labels(installation, (dataset / "labels.csv").read_bytes(), batch)


def run_update(installation, **options):
    return runner.run(installation, requests.enqueue(installation, Options(**options)))


def ask(installation, image, **query):
    return search(LiveGallery(installation), Query([("query", image)], **query), installation)


def upload(client, folder, rows, columns=("file", "camera"), **fields):
    manifest = "".join(write_sheet(columns, [[row[name] for name in columns] for row in rows]))
    files = [("files", (row["file"], (folder / row["file"]).read_bytes())) for row in rows]
    response = client.post("/batches", files=[*files, ("manifest", manifest)], data=fields)
    assert (response.status_code, response.json()["accepted"]) == (201, len(rows))


def backdate(installation, table, column="created_at", days=3, **where):
    with installation.database.write() as connection:
        query = table.update().filter_by(**where)
        connection.execute(query.values({column: datetime.now(UTC) - timedelta(days=days)}))


def wait_for(condition, seconds=240, pause=0.1):
    """The first true value of `condition()`. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, port, **environment):
    """Start a command that serves on a port, and give the process and a client once it is ready."""
    with (
        subprocess.Popen(
            [*command, "--port", str(port)],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):

        def ready():
            assert process.poll() is None, "the server exited"
            try:
                return client.get("/readyz").is_success
            except httpx2.TransportError:
                return False

        try:
            wait_for(ready, 900)
            yield process, client
        finally:
            process.terminate()


@contextmanager
def serving(installation, **environment):
    """Run a real server on an embedded installation, and give its address and an admin's key."""
    key = api_keys.create_key(installation, "admin", "admin")
    settings = {
        "SPRED_HOME": str(installation.settings.home),
        "SPRED_SCHEDULE": "off",
    } | environment
    with running([*COMMAND, "serve"], free_port(), **settings) as (_, client):
        yield str(client.base_url).rstrip("/"), key


def problems(installation):
    return [(finding.mended, finding.problem) for finding in doctor.examine(installation).findings]


def column(installation, wanted, *where):
    with installation.database.read() as connection:
        return connection.scalars(select(wanted).where(*where)).all()


def in_memory(name: str, data: bytes) -> File:
    return uploaded(name, io.BytesIO(data))


def add_noise(weights):
    for name, weight in weights.items():
        if name.startswith("encoder."):
            weight += np.random.default_rng(0).normal(size=weight.shape).astype(weight.dtype)


def damage_candidates(monkeypatch, damage=add_noise):
    """Spoil each update's weights between training and export."""
    run_stage = trainer_process.run_stage

    def sabotaged(stage, workspace, *arguments, **callbacks):
        if stage == "export":
            weights = load_file(workspace.learned)
            damage(weights)
            save_file(weights, workspace.learned)
            arguments = ["0"]  # and no fusion to dilute the damage
        run_stage(stage, workspace, *arguments, **callbacks)

    monkeypatch.setattr(trainer_process, "run_stage", sabotaged)
