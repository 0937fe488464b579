"""The operator's commands, run as they are typed. Most run in this process, which is quicker."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
import tarfile
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import typer
from sqlalchemy import update

from spred_reid.app import cli
from spred_reid.catalog import journal, tables, updates
from spred_reid.service.releases import reports
from spred_reid.service.updates import requests
from spred_reid.service.updates.options import Options
from spred_reid.trainer.weights import SOURCES, locate
from support import COMMAND, backdate, column, delete_crop, noise, put, reopen, stored

Done = namedtuple("Done", ["code", "out", "err"])
WEIGHTS = bytes(range(256)) * 40


def settings_for(home, **more):
    usual = {"SPRED_BACKBONE": "tiny", "SPRED_DEVICE": "cpu", "SPRED_TIMEZONE": "UTC"}
    return {"SPRED_HOME": str(home), **usual, **more}


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Call the command's real entry point, on the `empty` installation unless told otherwise."""

    def run(*arguments, home=tmp_path / "empty", **environment):
        capsys.readouterr()
        with monkeypatch.context() as patch:
            patch.chdir(tmp_path)
            patch.setattr(sys, "argv", ["spred-reid", *map(str, arguments)])
            for name, value in settings_for(home, COLUMNS="200", **environment).items():
                patch.setenv(name, value)
            with pytest.raises(SystemExit) as exit:
                cli.main()
        return Done(exit.value.code, *capsys.readouterr())

    return run


def options_with_one_value(command, *path):
    for option in command.params:
        if option.param_type_name == "option" and not (option.multiple or option.is_flag):
            yield path, option.opts[0]
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from options_with_one_value(subcommand, *path, name)


def test_every_command_refuses_a_second_value_for_an_option(run):
    options = dict(options_with_one_value(typer.main.get_command(cli.cli)))
    assert {("erase",), ("holds", "add")} < options.keys()
    for path, option in options.items():
        done = run(*path, option, "1", option, "2")
        assert (done.code, f"{option} was given 2 times" in done.err) == (2, True), path


def test_an_option_that_says_so_may_be_repeated(empty, run):
    put(empty, {f"{n}.png": noise(n) for n in range(3)})
    assert run("erase", "--crop", 1, "--crop", 3, "--yes").code == 0
    assert [crop.crop_id for crop in stored(empty)] == [2]


def test_benchmark_refuses_a_label_rate_beside_a_file_of_labels(run):
    done = run("benchmark", "street", "--labels", "few", "--label-rate", 0.5)
    assert (done.code, "does not apply" in done.err) == (2, True)


def test_restore_brings_a_backup_back_and_refuses_another_file(empty, run, tmp_path):
    put(empty, {"a.png": noise(1)})
    assert run("backup", "monday.tar").code == 0
    put(empty, {"b.png": noise(2)})
    (tmp_path / "notes.tar").write_text("not a backup")
    refused = run("restore", "notes.tar")
    assert (refused.code != 0, "notes.tar" in refused.err, len(stored(empty))) == (True, True, 2)
    done = run("restore", "monday.tar")
    assert (done.code, "Restored" in done.out, "What it replaced" in done.out) == (0, True, True)
    assert [crop.file for crop in stored(reopen(empty))] == ["a.png"]


def test_migrate_opens_a_home_of_the_first_format(run, tmp_path):
    home = tmp_path / "old"
    with tarfile.open(Path(__file__).parents[1] / "stores" / "0001.tar.xz") as backup:
        for member in backup:
            if "/" in member.name or member.name.endswith(".db"):
                backup.extract(member, home / "blobs" if "/" in member.name else home)
    refused = run("batches", "list", home=home)
    assert (refused.code, "spred-reid migrate" in refused.err) == (1, True)
    assert "Migrated" in run("migrate", "--backup", "before.tar", home=home).out
    assert tarfile.is_tarfile(tmp_path / "before.tar")
    assert "up to date" in run("migrate", home=home).out
    assert "synthetic" in run("batches", "list", home=home).out


def test_doctor_passes_a_sound_home_and_fails_on_a_damaged_image(empty, run):
    put(empty, {"a.png": noise(1)})
    sound = run("doctor")
    assert (sound.code, "All is well" in sound.out) == (0, True)
    (pack,) = (p for p in (empty.settings.home / "blobs" / "crops").rglob("*") if p.is_file())
    pack.write_bytes(bytes(pack.stat().st_size))
    damaged = run("doctor")
    assert (damaged.code, "NOT MENDED" in damaged.out) == (1, True)
    assert [f["mended"] for f in json.loads(run("doctor", "--json").out)["findings"]] == [False]


def test_expire_spares_held_crops_until_the_hold_is_lifted(empty, run):
    put(empty, {"a.png": noise(1), "b.png": noise(2)})
    added = run("holds", "add", "--crop", 1, "--case", "17/B", "--reason", "theft")
    assert "Hold 1 keeps 1 crops" in added.out
    assert "17/B" in run("holds", "list").out
    backdate(empty, tables.crops, days=40)
    assert run("expire").out.startswith("0 crops")
    assert run("expire", SPRED_RETENTION_DAYS="30").out.startswith("1 crops")
    assert [crop.file for crop in stored(empty)] == ["a.png"]
    assert (run("holds", "lift", 9).code, run("holds", "lift", 1).code) == (2, 0)
    assert "17/B" not in run("holds", "list").out
    run("expire", SPRED_RETENTION_DAYS="30")
    assert stored(empty) == []


def test_audit_exports_the_log_and_finds_a_changed_record(empty, run):
    empty.used_by("kim").record("viewed", crop=7)
    rows = list(csv.DictReader(io.StringIO(run("audit", "export").out)))
    assert [row["action"] for row in rows if row["actor"] == "kim"] == ["viewed"]
    intact = run("audit", "verify")
    assert (intact.code, rows[-1]["hash"] in intact.out) == (0, True)
    with empty.journal.begin() as connection:
        connection.execute(update(journal.audit).filter_by(id=1).values(actor="someone else"))
    broken = run("audit", "verify", "--json")
    assert (broken.code, json.loads(broken.out)["broken_at"]) == (1, 1)


def test_cancel_stops_the_running_update_or_the_one_named(empty, run):
    idle = run("cancel")
    assert (idle.code, "No update is running" in idle.err) == (1, True)
    running = requests.enqueue(empty, Options())
    with empty.database.write() as connection:
        updates.try_start(connection, running)
    waiting = requests.enqueue(empty, Options(), claimed=False)
    assert f"Update {running} is stopping" in run("cancel").out
    assert [requests.show(empty, i).cancelling for i in (running, waiting)] == [True, False]
    assert run("cancel", waiting).code == 0
    assert requests.show(empty, waiting).state == "cancelled"


def test_batches_are_listed_set_aside_and_let_in(empty, run):
    put(empty, {"a.png": noise(1)}, batch="monday")

    def listed():
        found = json.loads(run("batches", "list", "--json").out)
        return [(batch["name"], batch["crops"], batch["set_aside"]) for batch in found]

    assert run("batches", "set-aside", "monday").code == 0
    assert (listed(), "set aside" in run("batches", "list").out) == ([("monday", 1, True)], True)
    assert run("batches", "let-in", "monday").code == 0
    assert listed() == [("monday", 1, False)]
    unknown = run("batches", "set-aside", "mondy")
    assert (unknown.code, "no batch 'mondy'" in unknown.err) == (2, True)


def test_query_refuses_an_unknown_camera_and_explains_an_empty_search(
    trained, run, person, tmp_path
):
    (tmp_path / "person.jpg").write_bytes(person)
    home = trained.settings.home
    refused = run("query", "person.jpg", "--camera", "entrnace", home=home)
    assert (refused.code, "Did you mean 'entrance'?" in refused.err) == (2, True)
    nothing = run("query", "person.jpg", "--until", "1999-12-31", home=home).out
    assert ("uncalibrated" in nothing, "200 captured at other times" in nothing) == (True, True)


@pytest.mark.slow
def test_retrain_replaces_the_weights_that_learned_from_an_erased_crop(trained):
    delete_crop(trained, column(trained, tables.release_crops.c.crop_id)[0])
    environment = os.environ | settings_for(trained.settings.home, SPRED_MAX_PENDING_CROPS="200")
    command = [*COMMAND, "retrain", "--force", "--iterations", "4"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "Release 2 is live. Weights deleted: [1]." in done.stdout, done.stderr
    listed = reports.list_releases(trained)
    assert [(release.live, release.pruned) for release in listed] == [(False, True), (True, False)]


@pytest.mark.slow
def test_ingest_watch_takes_each_new_file_until_it_is_interrupted(empty, tmp_path):
    (folder := tmp_path / "drop").mkdir()
    command = [*COMMAND, "ingest", folder, "--watch", "--camera", "gate", "--json"]
    environment = os.environ | settings_for(empty.settings.home)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as watcher:
        try:
            for n in range(2):
                (folder / f"{n}.png").write_bytes(noise(n))
                assert json.loads(watcher.stdout.readline())["accepted"] == 1
        finally:
            watcher.send_signal(signal.SIGINT if sys.exception() is None else signal.SIGKILL)
        assert "Traceback" not in watcher.communicate()[1]
    assert [(c.file, c.camera) for c in stored(empty)] == [("0.png", "gate"), ("1.png", "gate")]


@pytest.fixture
def hub(tmp_path):
    """Run `weights` against a local hub, which cuts every download but `small` short."""
    whole = f"/{SOURCES['small']}/resolve/main/model.safetensors"

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(WEIGHTS)))
            self.send_header("ETag", '"weights"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(WEIGHTS if self.path == whole else b"")

    def weights(*names):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "cache"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        command = [*COMMAND, "weights", tmp_path / "weights", *names]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        yield weights
        server.shutdown()


@pytest.mark.slow
def test_weights_are_put_where_training_looks_for_them(hub, tmp_path):
    done = hub()
    assert done.returncode == 0, done.stderr
    assert locate("small", str(tmp_path / "weights")).read_bytes() == WEIGHTS


@pytest.mark.slow
def test_a_download_of_weights_that_is_cut_short_says_so_and_leaves_no_file(hub, tmp_path):
    done = hub("base")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert f"Cannot get the pretrained weights {SOURCES['base']}" in done.stderr
    assert "Try again" in done.stderr
    assert list((tmp_path / "weights").iterdir()) == []
