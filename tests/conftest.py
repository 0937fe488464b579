"""Real installations, trained once on synthetic people and copied for each test."""

import os
import shutil

import pytest
import timm
import torch
from fastapi.testclient import TestClient
from hypothesis import settings
from safetensors.torch import save_file

from spred_reid.app.api import create_app
from spred_reid.app.demo.dataset import write_dataset
from spred_reid.service import access
from support import open_home, put_manifest, put_night, run_update

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
for name in [name for name in os.environ if name.startswith("SPRED_")]:
    del os.environ[name]  # a developer's own installation must stay out of reach


@pytest.fixture(scope="session")
def street(tmp_path_factory):
    folder = tmp_path_factory.mktemp("street")
    write_dataset(folder, seed=0)
    return folder


@pytest.fixture(scope="session")
def station(tmp_path_factory):
    """Other people."""
    folder = tmp_path_factory.mktemp("station")
    write_dataset(folder, seed=1)
    return folder


@pytest.fixture(scope="session")
def person(street):
    """A picture of someone in the street's gallery, which is not itself in it."""
    return (street / (street / "query.csv").read_text().splitlines()[1].split(",")[0]).read_bytes()


@pytest.fixture(scope="session")
def one_release(tmp_path_factory, street):
    home = open_home(tmp_path_factory.mktemp("one-release"))
    put_night(home, street, "street")
    put_manifest(home, street / "gallery.csv", batch="gallery", use="search")
    assert run_update(home, iterations=40).outcome == "promoted"
    home.database.close()
    return home.settings.home


@pytest.fixture(scope="session")
def two_releases(tmp_path_factory, one_release, station):
    home = open_home(shutil.copytree(one_release, tmp_path_factory.mktemp("two") / "home"))
    put_night(home, station, "station", site="station")
    result = run_update(home, iterations=200)
    assert result.outcome == "promoted", result
    home.database.close()
    return home.settings.home


@pytest.fixture
def empty(tmp_path):
    return open_home(tmp_path / "empty")


@pytest.fixture
def trained(tmp_path, one_release):
    """Release 1 is live, and the street's gallery is searchable."""
    return open_home(shutil.copytree(one_release, tmp_path / "trained"))


@pytest.fixture
def retrained(tmp_path, two_releases):
    """Release 2, which learned a second site, has replaced it."""
    return open_home(shutil.copytree(two_releases, tmp_path / "retrained"))


@pytest.fixture
def connect():
    """Start the application on an installation, and give an admin's client."""
    clients = []

    def start(home):
        key = access.create_key(home, f"admin-{len(clients)}", "admin")
        client = TestClient(create_app(home.settings), headers={"Authorization": f"Bearer {key}"})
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
