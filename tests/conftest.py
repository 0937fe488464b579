"""Real installations, trained once on synthetic people and copied for each test."""

import os
import shutil
import signal
import uuid
from pathlib import Path

import psycopg
import pytest
import timm
import torch
from fastapi.testclient import TestClient
from filelock import FileLock
from hypothesis import settings
from safetensors.torch import save_file
from typer.testing import CliRunner

from spred_reid.app.api import create_app
from spred_reid.app.cli import cli
from spred_reid.app.demo.dataset import write_dataset
from spred_reid.service.access import api_keys
from support import open_installation, put_manifest, put_night, run_update, service
from walks import PLAZA, put_walks

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
for name in [name for name in os.environ if name.startswith("SPRED_")]:
    del os.environ[name]  # a developer's own installation must stay out of reach
# A shell's background jobs ignore Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# These start real processes or train. Elsewhere, such a test says so with the marker.
SLOW_PLACES = [
    "app/test_cli.py",
    "benchmarks",
    "client",
    "end_to_end",
    "service/updates/test_big_nights.py",
    "service/updates/test_recipes.py",
]
SLOW_FIXTURES = {"station", "resnet_weights"}  # `retrained` has learned the station.


def pytest_itemcollected(item):
    in_slow_place = any(item.path.is_relative_to(Path(__file__).parent / p) for p in SLOW_PLACES)
    if in_slow_place or SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """Give a folder that a function fills, once for all of the test processes."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent
    if kept := os.environ.get("TEST_FIXTURES"):  # a folder that keeps them from run to run
        (shared := Path(kept)).mkdir(exist_ok=True)

    def make(name, fill):
        folder, done = shared / name, shared / f"{name}.done"
        with FileLock(shared / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                done.touch()
        return folder

    return make


@pytest.fixture(scope="session")
def street(made_once):
    return made_once("street", lambda folder: write_dataset(folder, seed=0))


@pytest.fixture(scope="session")
def station(made_once):
    """Other people."""
    return made_once("station", lambda folder: write_dataset(folder, seed=1))


@pytest.fixture(scope="session")
def person(street):
    """A picture of someone in the street's gallery, which is not itself in it."""
    return (street / (street / "query.csv").read_text().splitlines()[1].split(",")[0]).read_bytes()


@pytest.fixture(scope="session")
def one_release(made_once, street):
    def learn(folder):
        installation = open_installation(folder)
        put_night(installation, street, "street")
        put_manifest(installation, street / "gallery.csv", batch="gallery", use="search")
        assert run_update(installation, iterations=40).outcome == "promoted"
        installation.close()

    return made_once("one-release", learn)


@pytest.fixture(scope="session")
def two_releases(made_once, one_release, station):
    def learn(folder):
        installation = open_installation(shutil.copytree(one_release, folder, dirs_exist_ok=True))
        put_night(installation, station, "station", site="station")
        result = run_update(installation, iterations=200)
        assert result.outcome == "promoted", result
        installation.close()

    return made_once("two-releases", learn)


@pytest.fixture(scope="session")
def plaza_home(made_once, one_release):
    def walk(folder):
        installation = open_installation(shutil.copytree(one_release, folder, dirs_exist_ok=True))
        put_walks(installation, PLAZA, "plaza")
        installation.close()

    return made_once("plaza", walk)


@pytest.fixture
def plaza(tmp_path, plaza_home):
    """As `trained`, with a second site that has times and no labels. See `walks.put_walks`."""
    return open_installation(shutil.copytree(plaza_home, tmp_path / "plaza"))


@pytest.fixture
def empty(tmp_path):
    return open_installation(tmp_path / "empty")


@pytest.fixture
def cluster():
    """The settings for an empty PostgreSQL database, an empty place in S3, and Milvus."""
    server, name = service("POSTGRES_URL"), f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield {
            "database_url": f"{server.rpartition('/')[0]}/{name}",
            "blob_url": f"{service('S3_URL')}/{name}",
            "milvus_url": service("MILVUS_URL"),
        }
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["embedded", "cluster"])
def anywhere(request, tmp_path):
    """An empty installation, on each kind of store in turn."""
    stores = request.getfixturevalue("cluster") if request.param == "cluster" else {}
    return open_installation(tmp_path / "empty", **stores)


@pytest.fixture
def trained(tmp_path, one_release):
    """Release 1 is live, and the street's gallery is searchable."""
    return open_installation(shutil.copytree(one_release, tmp_path / "trained"))


@pytest.fixture
def retrained(tmp_path, two_releases):
    """Release 2, which learned a second site, has replaced it."""
    return open_installation(shutil.copytree(two_releases, tmp_path / "retrained"))


@pytest.fixture
def command():
    """Give a function that runs a command in this process, where a test can set the clock."""

    def run(installation, *arguments, typed=None):
        settings = installation.settings.model_dump(include={"home", "retention_days"})
        environment = {f"SPRED_{k.upper()}": str(v) for k, v in settings.items() if v}
        return CliRunner().invoke(cli, arguments, input=typed, env=environment)

    return run


@pytest.fixture
def connect():
    """Start the application on an installation, and give an admin's client."""
    clients = []

    def start(installation):
        key = api_keys.create_key(installation, f"admin-{len(clients)}", "admin")
        client = TestClient(
            create_app(installation.settings), headers={"Authorization": f"Bearer {key}"}
        )
        clients.append(client.__enter__())
        return client

    yield start
    for client in clients:
        client.__exit__(None, None, None)


@pytest.fixture(scope="session")
def resnet_weights(tmp_path_factory):
    """Random ones, in timm's layout and named as SPRED_WEIGHTS_DIR wants."""
    path = tmp_path_factory.mktemp("weights") / "resnet50.safetensors"
    torch.manual_seed(0)
    save_file(timm.create_model("resnet50").state_dict(), path)
    return path
