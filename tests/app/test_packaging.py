"""The demo, with the real backbone, from a wheel installed away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

from support import free_port, running

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_demo_runs_from_an_installed_wheel(tmp_path, monkeypatch):
    clutter = shutil.ignore_patterns(".*", "build", "spred-data", "*.egg-info")
    source = shutil.copytree(CHECKOUT, tmp_path / "source", ignore=clutter)
    subprocess.run([sys.executable, "-m", "build", "-o", tmp_path / "dist", source], check=True)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, wheel]
    subprocess.run(install, check=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(site))
    where = [sys.executable, "-c", "import spred_reid.app as app; print(app.__file__)"]
    assert subprocess.check_output(where, text=True).startswith(str(site))

    with running([site / "bin/spred-reid", "demo"], free_port()) as (process, client):
        (example,) = islice((line for line in process.stdout if line.startswith("Try: ")), 1)
        answer = subprocess.check_output(
            example.removeprefix("Try: "), shell=True, env=os.environ | {"no_proxy": "*"}
        )
        assert client.get("/docs").is_success

    ranking = json.loads(answer)
    assert ranking["verdict"] == "match"
    assert ranking["matches"][0]["identity"] == "synthetic-0-140"
    assert not (tmp_path / "spred-data").exists()
