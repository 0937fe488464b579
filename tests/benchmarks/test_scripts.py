"""Run each script in benchmarks/ on tiny input. What they find is checked, but no timing is."""

import ast
import re
import sys
from importlib import import_module
from pathlib import Path

import pytest

from spred_reid.app.demo.dataset import write_dataset
from spred_reid.catalog import tables
from spred_reid.formats.sheets.sheets import write_sheet
from spred_reid.service.evaluation.test_set import evaluate
from spred_reid.service.releases import reports
from support import column, rows_of, stored

SCRIPTS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def script(trained, monkeypatch, capfd):
    """Give a function that runs a script's command line, with some of its constants replaced."""
    monkeypatch.syspath_prepend(SCRIPTS)
    # Scripts and the commands that they start find the installation in the environment.
    for name, value in {"HOME": trained.settings.home, "DEVICE": "cpu", "SCHEDULE": "off"}.items():
        monkeypatch.setenv(f"SPRED_{name}", str(value))

    def run(name, *arguments, **constants):
        module = import_module(name)
        *_, if_main = ast.parse(Path(module.__file__).read_text()).body
        for constant, value in constants.items():
            monkeypatch.setattr(module, constant, value)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        exec(compile(ast.Module(if_main.body), module.__file__, "exec"), vars(module))
        return capfd.readouterr().out

    return run


@pytest.fixture(scope="module")
def lane(tmp_path_factory):
    """A data set of twenty people, with labels-few.csv and labels-all.csv."""
    folder = tmp_path_factory.mktemp("sets") / "lane"
    write_dataset(folder, people=20, test_people=4, seed=2)
    (folder / "labels-all.csv").write_text(truth(folder))
    (folder / "labels.csv").rename(folder / "labels-few.csv")
    return folder


@pytest.fixture
def checkpoint(trained, tmp_path):
    (path := tmp_path / "release.safetensors").write_bytes(reports.checkpoint(trained, 1))
    return path


def truth(dataset):
    """Return a sheet of everyone's names. Each person's six crops follow each other."""
    rows = [(row["file"], f"p{n // 6}") for n, row in enumerate(rows_of(dataset / "train.csv"))]
    return "".join(write_sheet(("file", "identity"), rows))


def figure(pattern, output):
    return float(re.search(pattern, output)[1])


def test_every_script_has_a_test():
    names = {path.stem for path in SCRIPTS.glob("*.py")}
    assert set(re.findall(r'script\("(\w+)"', Path(__file__).read_text())) == names


def test_accuracy_and_unserved_agree_with_evaluate(script, trained, street, checkpoint):
    manifests = street / "query.csv", street / "gallery.csv"
    expected = evaluate(trained, *manifests).mean_average_precision
    served = script("accuracy", *manifests)
    assert figure(r"by cosine +mAP +([\d.]+) of 40", served) == pytest.approx(expected, abs=0.5)
    assert figure(r"with time +mAP +([\d.]+) of 40", served) > expected
    assert 0 < figure(r"with time +route, right +([\d.]+)", served) <= 100
    unserved = script("unserved", *manifests, checkpoint, "--backbone", "tiny")
    assert figure(r"projected.*mAP ([\d.]+)", unserved) == pytest.approx(expected, abs=5)


@pytest.mark.parametrize("source", ["queue", "random"])
def test_answers_gives_as_many_as_asked(script, trained, street, tmp_path, source):
    gallery = "".join(f"{r['file']},{r['identity']}\n" for r in rows_of(street / "gallery.csv"))
    (tmp_path / "truth.csv").write_text(truth(street) + gallery)
    counts = script("answers", source, 5, tmp_path / "truth.csv")
    assert sum(int(line.split()[-1]) for line in counts.splitlines()) == 5
    assert len(column(trained, tables.pairs.c.id)) == 5


def test_big_night_labels_more_crops_than_the_set_has(script, lane):
    output = script("big_night", lane, 200, "--first", "--backbone", "tiny")
    assert re.fullmatch(r"200 crops: loading .* clustering .* GiB\n", output)


def test_embedding_compares_with_the_baseline_on_a_copy(script, trained, lane):
    before = stored(trained)
    lines = script("embedding", lane / "query.csv", TURNS=1).splitlines()
    assert [line.split()[0] for line in lines] == ["baseline,"] * 3 + ["spred-reid"]
    assert stored(trained) == before


def test_importing_measures_each_size(script, lane):
    assert script("importing", lane / "train.csv", SIZES=[30]).startswith("30 crops: decoding")


def test_operations_times_everything_at_both_sizes(script, lane):
    fewer = {"LABELS": 20, "COMMANDS": ["labels import labels.csv"]}
    table = script("operations", lane / "query.csv", "--large", 600, **fewer)
    for operation in ("POST /query", "GET /ui/audit", "rollback, until served", "labels import"):
        assert re.search(rf"(?m)^{operation}.*( +[\d.]+){{3}}$", table), operation


def test_purification_counts_the_pseudo_labels_that_are_right(script, lane):
    output = script("purification", lane, "few", "--iterations", 8, "--backbone", "tiny")
    assert re.search(r"candidates: \d+ right of \d+\n +kept: \d+ right of \d+", output)
    assert 0 < figure(r"mAP ([\d.]+)", output) <= 100


def test_queries_asks_both_servers_about_as_many_crops(script, lane):
    output = script("queries", lane / "query.csv", BURSTS=1, WARM_UP=1, CLIENTS=2)
    assert "200 crops" in output
    assert re.findall(r"(?m)^(\S+) +median", output) == ["baseline", "spred-reid", "cosine"]


def test_relations_scores_three_ways_of_linking(script, lane, checkpoint):
    output = script("relations", lane, "few", checkpoint, "--backbone", "tiny")
    counts = re.findall(r"(\d+) of +(\d+) +\d+ of", output)
    assert len(counts) == 3
    assert 0 < int(counts[-1][0]) <= int(counts[-1][1])


def test_search_finds_the_nearest_under_each_filter(script):
    output = script("search", "--crops", 12_000, QUERIES=8)
    recalls = [float(recall) for recall in re.findall(r"recall ([\d.]+)", output)]
    assert len(recalls) >= 6
    assert min(recalls) > 0.9


def test_soak_has_every_kind_of_request_answered(script, lane):
    pauses = {"UPLOAD_PAUSE": 0.5, "SWAP_PAUSE": 0.5}
    output = script("soak", lane / "query.csv", "--minutes", 0.03, **pauses)
    answers = set(re.findall(r"\('(\w+)', (\d+)\)", output))
    assert answers == {("query", "200"), ("upload", "201"), ("erase", "200"), ("swap", "200")}


def test_splits_makes_tracks_and_rare_crossings(script, lane, tmp_path):
    script("splits", "tracks", lane, tmp_path / "tracks")
    frames = rows_of(tmp_path / "tracks/train.csv")
    assert (len(frames), len({row["track"] for row in frames})) == (1200, 120)
    assert all((tmp_path / "tracks" / row["file"]).is_file() for row in frames)
    script("splits", "rare", lane, tmp_path / "rare")
    kept = (rows_of(tmp_path / "rare" / name) for name in ("train.csv", "labels-all.csv"))
    views = {(label["identity"], crop["camera"]) for crop, label in zip(*kept, strict=True)}
    assert len(views) == 3 * 4 + 17  # Three people pass all four cameras, and the rest one.


def test_under_load_gets_one_kind_of_answer(script, lane):
    image = lane / rows_of(lane / "query.csv")[0]["file"]
    output = script("under_load", image, "--", "batches", "list", BURST=3)
    assert "failed: []\nkinds of answer by release: {1: 1}" in output


def test_verdicts_reports_each_case(script, street, lane):
    output = script("verdicts", street / "query.csv", lane / "query.csv", "--every", 4)
    assert re.findall(r"(?m)^(\w+) .* of (\d+)$", output) == [
        *[("present", "10")] * 2,
        *[("absent", "1")] * 6,
    ]
