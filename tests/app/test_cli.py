import json
import os
import subprocess

import pytest

from spred_reid.service.access import api_keys
from support import COMMAND, rows_of


def run(installation, *arguments, cwd=None, **environment):
    settings = {
        "SPRED_HOME": str(installation.settings.home),
        "SPRED_BACKBONE": installation.settings.backbone,
    }
    environment = os.environ | settings | environment
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)


def document(installation, *arguments):
    done = run(installation, *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_key_is_printed_alone_and_stored_only_as_a_hash(empty):
    key = run(empty, "keys", "create", "gate", "--role", "camera").stdout.removesuffix("\n")
    assert api_keys.authenticate(empty, key).role == "camera"
    assert not any(key.encode() in f.read_bytes() for f in empty.settings.home.glob("catalog.db*"))


def test_ingest_returns_with_the_crops_searchable(trained, station):
    result = document(trained, "ingest", station / "gallery.csv", "--site", "east", "--batch", "b")
    assert result == {"batch": "b", "accepted": 200, "duplicates": 0, "rejected": []}
    file = rows_of(station / "gallery.csv")[0]["file"]
    ranking = document(trained, "query", station / file, "-k", 3)
    assert (len(ranking["matches"]), ranking["matches"][0]["file"]) == (3, file)


def test_labels_go_in_and_out(trained, street):
    assert document(trained, "labels", "import", street / "labels.csv")["accepted"] == 400
    lines = run(trained, "labels", "export").stdout.splitlines()
    assert (lines[0].startswith("batch,file,identity"), len(lines)) == (True, 601)


def test_releases_update_and_evaluate_speak_json(retrained, street):
    assert document(retrained, "update")["outcome"] == "skipped"
    assert document(retrained, "releases", "rollback")["id"] == 1
    listed = document(retrained, "releases", "list")
    assert [(view["id"], view["live"]) for view in listed] == [(1, True), (2, False)]
    assert document(retrained, "releases", "promote", 2)["live"]
    assert "remembers" in run(retrained, "releases", "show", 2).stdout
    scores = document(retrained, "evaluate", street / "query.csv", street / "gallery.csv")
    assert 20 < scores["mAP"] <= 100
    assert 20 < scores["rank1"] <= 100


@pytest.mark.parametrize(
    ("arguments", "environment", "code", "cause"),
    [
        (["ingest", "nowhere"], {}, 2, "does not exist"),
        (["ingest", __file__], {}, 2, "not an image"),
        (["releases", "rollback"], {}, 1, "no earlier release"),
        (["releases", "list"], {"SPRED_SCHEDULE": "nightly"}, 2, "SPRED_SCHEDULE"),
        (["releases", "list"], {"SPRED_TIMEZONE": "Mars/Base"}, 2, "SPRED_TIMEZONE"),
    ],
)
def test_errors_have_an_exit_code_and_a_cause(empty, arguments, environment, code, cause):
    done = run(empty, *arguments, **environment)
    assert (done.returncode, cause in done.stdout + done.stderr) == (code, True)
    assert "Traceback" not in done.stderr


def test_settings_come_from_a_file_too(empty, tmp_path):
    (tmp_path / "spred.toml").write_text("min_pending_crops = 77")
    assert "77" in run(empty, "update", cwd=tmp_path).stdout
