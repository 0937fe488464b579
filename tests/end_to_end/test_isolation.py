"""The demo and the benchmark leave the configured installation alone."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from spred_reid.app.commands import terminal
from spred_reid.service.settings import Settings
from support import COMMAND, free_port, running


@pytest.fixture
def production(request, tmp_path, monkeypatch):
    """Configure stores at a port of our own that refuses connections, so that any use fails."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        settings = {
            "home": str(tmp_path / "production"),
            "database_url": f"postgresql://{address}/production",
            "blob_url": "s3://production",
            "milvus_url": f"http://{address}",
            "milvus_token": "secret",
            "webhook_url": f"http://{address}",
            "webhook_secret": "a" * 32,
            "use_worker": "true",
            "retention_days": "0.000001",
            "require_reason": "true",
            "backbone": "tiny",
            "weights_dir": "weights",
        }
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "test")  # Otherwise a client would look for some elsewhere.
        if request.param == "file":
            Path("spred.toml").write_text("".join(f'{k} = "{v}"\n' for k, v in settings.items()))
        else:
            for name, value in settings.items():
                monkeypatch.setenv(f"SPRED_{name.upper()}", value)
        yield tmp_path / "production"


@pytest.mark.parametrize("production", ["environment", "file"], indirect=True)
def test_a_child_process_sees_only_the_throwaway_installation(production):
    load = f"from {Settings.__module__} import Settings; print(Settings.load().model_dump_json())"
    before = Settings.load(), dict(os.environ), Path.cwd()
    with terminal.throwaway_installation() as folder:
        seen = Settings.model_validate_json(subprocess.check_output([sys.executable, "-c", load]))
        kept = {"backbone": "tiny", "weights_dir": production.with_name("weights")}
    expected = Settings.model_construct(home=folder / "home", schedule="off", **kept)
    assert seen.model_dump() == expected.model_dump()
    assert (Settings.load(), dict(os.environ), Path.cwd()) == before
    assert not folder.exists()


@pytest.mark.parametrize("production", ["file"], indirect=True)
def test_the_demo_serves_from_stores_of_its_own(production):
    with running([*COMMAND, "demo"], free_port(), SPRED_DEVICE="cpu") as (process, client):
        key = next(line for line in process.stdout if line.startswith("Key: ")).split()[1]
        status = client.get("/status", headers={"Authorization": f"Bearer {key}"}).json()
    assert (status["catalogue"], status["blobs"]) == ("sqlite", "folder")
    assert status["serving"]["indexed"] == 160
    assert not production.exists()
