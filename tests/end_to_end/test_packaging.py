"""The installs that the README describes, from a wheel and away from the checkout."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from spred_reid.service.access import api_keys
from support import COMMAND, free_port, rows_of, running, upload, wait_for

CHECKOUT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


@pytest.fixture(scope="session")
def wheel(made_once):
    def build(folder):
        clutter = shutil.ignore_patterns(".*", "build", "spred-data", "*.egg-info")
        source = shutil.copytree(CHECKOUT, folder / "source", ignore=clutter)
        subprocess.run([UV, "build", "--python", sys.executable, "-o", folder, source], check=True)

    (built,) = made_once("wheel", build).glob("*.whl")
    return built


@pytest.fixture
def install(wheel, tmp_path, monkeypatch):
    """Run one of the Makefile's installs, and give the command that it leaves."""

    def make(target):
        monkeypatch.chdir(tmp_path)
        monkeypatch.delenv("PYTHONPATH", raising=False)
        monkeypatch.setenv("UV_TOOL_DIR", str(tmp_path / "tools"))
        monkeypatch.setenv("UV_TOOL_BIN_DIR", str(tmp_path / "bin"))
        subprocess.run(["make", "-C", CHECKOUT, target, f"UV={UV}", f"FROM={wheel}"], check=True)
        return tmp_path / "bin/spred-reid"

    return make


@pytest.mark.parametrize("production", ["file"], indirect=True)
def test_the_demo_runs_from_the_full_install_on_stores_of_its_own(install, production):
    with running([install("install"), "demo"], free_port()) as (process, client):
        example = next(line for line in process.stdout if line.startswith("Try: "))
        *_, header, _, field, url = shlex.split(example)
        image = Path(field.removeprefix("image=@"))
        client.headers.update(dict([header.split(": ")]))
        ranking = client.post(url, files={"image": image.read_bytes()}).json()
        status = client.get("/status").json()

    assert (ranking["release"], ranking["verdict"] != "uncalibrated") == (2, True)
    assert "synthetic-0-200" in [match["identity"] for match in ranking["matches"]]
    assert (status["catalogue"], status["blobs"]) == ("sqlite", "folder")
    assert not image.exists()
    assert not production.exists()


def test_the_small_install_serves_beside_a_worker(install, tmp_path, empty, street, person):
    small = install("install-server")
    files = [path for path in (tmp_path / "tools").rglob("*") if path.is_file()]
    (packages,) = tmp_path.glob("tools/*/lib/*/site-packages")
    assert not {"torch", "nvidia"} & {path.name for path in packages.iterdir()}
    assert sum(path.stat().st_size for path in files) < 700 * 10**6

    key = api_keys.create_key(empty, "admin", "admin")
    settings = {"SPRED_HOME": str(empty.settings.home), "SPRED_SCHEDULE": "off"}
    worker = subprocess.Popen([*COMMAND, "worker"], env=os.environ | settings)
    with (
        worker,
        running([small, "serve"], free_port(), SPRED_USE_WORKER="true", **settings) as (_, client),
    ):
        try:
            client.headers["Authorization"] = f"Bearer {key}"
            upload(client, street, rows_of(street / "train.csv")[:210], use="train")
            started = client.post("/updates", json={"backbone": "tiny", "iterations": 5}).json()
            wait_for(lambda: client.get(f"/updates/{started['id']}").json()["finished_at"])
        finally:
            worker.kill()
        upload(client, street, rows_of(street / "gallery.csv")[:20], use="search")
        wait_for(lambda: client.post("/query", files={"image": person}).json()["searched"] == 20)
        runtimes = client.get("/status").json()["runtimes"]
        assert [choice["runtime"] for choice in runtimes] == ["onnxruntime", "faiss"]
        assert (
            "small server install"
            in client.post("/updates/estimate", json={"afresh": True}).json()["detail"]
        )


def test_every_file_names_the_same_python():
    version = (CHECKOUT / ".python-version").read_text().strip()
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    assert project["project"]["requires-python"] == f"=={version}.*"
    assert project["tool"]["mypy"]["python_version"] == version
    assert f"python:{version}-" in (CHECKOUT / "Dockerfile").read_text()
    assert f"Python {version}" in (CHECKOUT / "README.md").read_text()


def test_the_lock_holds_versions_and_no_addresses():
    for lock in ("all.txt", "server.txt"):
        lines = (CHECKOUT / "requirements" / lock).read_text().splitlines()
        assert all("==" in line and "://" not in line for line in lines)
