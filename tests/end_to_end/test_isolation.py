"""The demo and the benchmark leave the configured installation alone."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from spred_reid.app.commands import terminal
from spred_reid.service.settings import Settings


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
