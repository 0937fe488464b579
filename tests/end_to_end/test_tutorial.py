"""The tutorial, typed word for word into one shell."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import free_port

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"


@pytest.mark.timeout(1200)
def test_the_tutorial_goes_as_it_says(tmp_path):
    text = TUTORIAL.read_text().replace("8000", str(free_port()))
    script = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", f"trap 'kill $(jobs -p) || true' EXIT\n{script}"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]

    promised = re.findall(r"(?:prints|ends with) `([^`]+)`", text)
    assert len(promised) == 4
    assert [line for line in promised if line not in done.stdout] == []
    monday, tuesday = map(float, re.findall(r"Release \d+: mAP ([\d.]+)", done.stdout))
    assert tuesday > monday + 5
    assert re.search(r"visitors\b.*\b195\b", done.stdout)
