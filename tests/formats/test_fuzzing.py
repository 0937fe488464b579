"""Damage a good file of each kind at random. A reader may refuse it, but only in words.

FUZZ_RUNS=5000 pytest tests/catalog/test_fuzzing.py makes a longer run.
"""

import os
import random
import re
import zipfile
from contextlib import suppress
from io import BytesIO

import pytest

import samples
from samples import cvat, cvat_box, label_studio, said, tarred, workbook, zipped
from spred_reid.common.errors import InvalidInputError
from support import given, load_labels, noise, put

RUNS = int(os.environ.get("FUZZ_RUNS", 60))
ODD = [
    b"",
    b"-1",
    b"0",
    b"1e999",
    b"nan",
    b"9" * 30,
    b"null",
    b"[]",
    b"{}",
    b'"',
    b"\0",
    b"\xff",
    b"../",
    b"\\ud800",
]
FRAMES = samples.frame_files("{}.png", frames=2)
SHEET = b"file,camera,time,track,identity\n1.png,1,13.02.2027 14:05,3,007\n2.png,2,1798880000,,x\n"
BOX = {"x": 1, "y": 4, "width": 12.5, "height": 40, "rotation": 0}
DESCRIPTIONS = {
    "csv": SHEET,
    "jsonl": b'{"file": "1.png", "camera": 1, "time": "2027-01-31T10:00+01:00", "identity": 7}\n'
    * 2,
    "xlsx": workbook(
        [["file", "camera", "identity"], ["1.png", 1.5, (7, "000")], ["2.png", 2, "=A1"]]
    ),
    "mot": samples.mot("1,1,0.5", frames=2),
    "table": b"frame;id;x1;y1;x2;y2;label\n1;1;1,5;4;21;45;person\n2;1;3;4;23;45;person",
    "cvat": cvat(
        f'<track id="0">{cvat_box("a", frame=1)}</track><image name="1.png">{cvat_box("b")}</image>'
    ),
    "label-studio": label_studio(
        ("/data/local-files/?d=1.png", [said("a", **BOX)]), ("http://h/2.png", [said("b")])
    ),
}
LISTS = {"list_train.txt": b"0/0_0_1_a.png 0", "train/0/0_0_1_a.png": noise(1)}
UPLOADS = {
    "a.zip": zipped(FRAMES | {"manifest.csv": SHEET}, zipfile.ZIP_STORED),
    "market.zip": zipped({"bounding_box_train/0002_c1s1.png": noise(1)}),
    "msmt17.tar": tarred(LISTS),
    "a.tgz": tarred(FRAMES | {"gt/gt.txt": DESCRIPTIONS["mot"]}, "gz"),
    "a.mp4": samples.video(2),
}


def damage(data, rng):
    if data.startswith(b"PK") and rng.random() < 0.5:  # inside, past the checksums
        archive = zipfile.ZipFile(BytesIO(data))
        victim, files = (
            rng.choice(archive.namelist()),
            {n: archive.read(n) for n in archive.namelist()},
        )
        return zipped(files | {victim: damage(files[victim], rng)})
    for _ in range(rng.choice([1, 1, 2, 5])):
        words = [word.span() for word in re.finditer(rb'"[^"]*"|[\w.]+', data)] or [(0, 0)]
        at = rng.randrange(len(data) + 1)
        start, end = rng.choice([rng.choice(words), rng.choice(words), (at, at + 1), (at, at + 40)])
        odd = rng.choice([*ODD, rng.randbytes(1), data[slice(*rng.choice(words))]])
        quote = b'"' * (data[start : start + 1] == b'"' and rng.random() < 0.5)
        data = data[:start] + quote + odd + quote + data[end:]
    return data


def survives(attempt, good):
    assert attempt(good).accepted
    for seed in range(RUNS):
        with suppress(InvalidInputError):
            attempt(damage(good, random.Random(seed))).model_dump_json()


@pytest.mark.parametrize("kind", DESCRIPTIONS)
def test_ingesting_with_a_damaged_description(empty, kind):
    role = "manifest" if kind in {"csv", "jsonl", "xlsx"} else "annotations"

    def attempt(data):
        how = given(**{role: data}, fps=25 if role == "annotations" else None)
        return put(empty, FRAMES, how, True, captured_at="2027-01-01")

    survives(attempt, DESCRIPTIONS[kind])


@pytest.mark.parametrize("kind", sorted(DESCRIPTIONS.keys() - {"mot", "table"}))
def test_importing_damaged_labels(empty, kind):
    put(empty, FRAMES)
    survives(lambda data: load_labels(empty, data, dry_run=True), DESCRIPTIONS[kind])


@pytest.mark.parametrize("name", UPLOADS)
def test_ingesting_a_damaged_upload(empty, name):
    how = given(annotations=DESCRIPTIONS["mot"] if name.endswith("mp4") else None)
    survives(lambda data: put(empty, {name: data}, how, dry_run=True), UPLOADS[name])
