"""The demo, with the real backbone, from a wheel installed away from the checkout."""

import shlex
import shutil
import subprocess
import sys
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
        example = next(line for line in process.stdout if line.startswith("Try: "))
        *_, header, _, field, url = shlex.split(example)
        image = Path(field.removeprefix("image=@"))
        headers = dict([header.split(": ")])
        ranking = client.post(url, headers=headers, files={"image": image.read_bytes()}).json()

    assert not image.exists()
    assert ranking["verdict"] != "uncalibrated"
    assert ranking["matches"][0]["identity"] == "synthetic-0-200"
    assert not (tmp_path / "spred-data").exists()
