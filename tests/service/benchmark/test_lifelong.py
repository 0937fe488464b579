"""Reading data sets, hiding their labels, and the benchmark command."""

import json
import os
import socket
import subprocess
from collections import Counter

import pytest
from PIL import Image

from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.datasets import Dataset
from spred_reid.service.benchmark.splits import Protocol
from support import COMMAND, noise, rows_of


def as_market(source, folder, people=60):
    """The first people of a synthetic set, whose six crops each are listed together."""
    cameras = sorted({row["camera"] for row in rows_of(source / "train.csv")})
    names = {"train": "bounding_box_train", "gallery": "bounding_box_test", "query": "query"}
    for part, name in names.items():
        (folder / name).mkdir(parents=True)
        for number, row in enumerate(rows_of(source / f"{part}.csv")[: 6 * people]):
            person = 1 + (number // 6 if part == "train" else int(row["identity"][-3:]))
            file = f"{person:04}_c{cameras.index(row['camera'])}s1_{number}.jpg"
            (folder / name / file).symlink_to(source / row["file"])
    return folder


def test_market_names_give_person_and_camera_and_junk_is_dropped(tmp_path):
    (images := tmp_path / "bounding_box_test").mkdir()
    for name in ("-1_c1s1_1.jpg", "0000_c2s1_1.jpg", "0012_C13_f1.jpg.jpg", "Thumbs.db"):
        (images / name).write_bytes(noise(0))
    found = [(entry.identity, entry.camera) for entry in Dataset(tmp_path).part("gallery")]
    assert found == [("0000", "2"), ("0012", "13")]
    with pytest.raises(InvalidInputError, match=r"neither query\.csv nor a folder of query"):
        Dataset(tmp_path).part("query")
    (images / "holiday.jpg").write_bytes(noise(0))
    with pytest.raises(InvalidInputError, match=r"holiday\.jpg does not begin with a person"):
        Dataset(tmp_path).part("gallery")


@pytest.mark.parametrize(("rate", "expected"), [(0, 0), (0.1, 1 / 3), (0.6, 0.6), (1, 1)])
def test_the_label_rate_has_a_floor_of_two_a_person(tmp_path, street, rate, expected):
    (night,) = Protocol(rate).deal(Dataset(as_market(street, tmp_path, 200)))
    labels = Counter(entry.identity for entry in night if entry.identity)
    assert labels.total() / len(night) == pytest.approx(expected, abs=0.03)
    assert not rate or (len(labels), min(labels.values()) >= 2) == (200, True)


def test_nights_share_out_the_first_people(tmp_path, street):
    nights = Protocol(max_people=50, nights=5).deal(Dataset(as_market(street, tmp_path)))
    people = [{int(entry.file.partition("/")[2][:4]) for entry in night} for night in nights]
    assert [len(each) for each in people] == [10] * 5
    assert set().union(*people) == set(range(1, 51))


def test_a_rate_needs_every_identity(street):
    with pytest.raises(InvalidInputError, match="Not every training crop"):
        Protocol().deal(Dataset(street))


@pytest.mark.slow
def test_the_benchmark_reports_averages_and_forgetting_and_leaves_no_trace(
    tmp_path, street, station
):
    first, second = as_market(street, tmp_path / "first"), as_market(station, tmp_path / "$2_^$")
    options = ["--backbone", "tiny", "--iterations", "20", "--unseen", street, "--json"]
    with socket.socket() as closed:  # The configured database refuses every connection.
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://127.0.0.1:{closed.getsockname()[1]}/production"
        output = subprocess.check_output(
            [*COMMAND, "benchmark", first.name, second, "--keep", "kept", *options],
            cwd=tmp_path,
            env=os.environ
            | {"SPRED_HOME": "home", "SPRED_DEVICE": "cpu", "SPRED_DATABASE_URL": url},
        )

    results = json.loads(output)
    early, late = ({k: v["mAP"] for k, v in night["scores"].items()} for night in results["nights"])
    assert (list(early), list(late)) == (["first"], ["first", second.name, street.name])
    assert results["seen"]["mAP"] == pytest.approx(
        (late["first"] + late[second.name]) / 2, abs=0.01
    )
    assert results["unseen"]["mAP"] == late[street.name] == late["first"] > 10
    assert results["forgetting"] == {"first": pytest.approx(early["first"] - late["first"])}
    with Image.open(tmp_path / "benchmark.png") as plot:
        assert plot.width > 500
    assert (tmp_path / "kept/catalog.db").exists()
    assert not (tmp_path / "home").exists()
