"""Trackers' boxes, CVAT and Label Studio."""

import io
import json
import zipfile
from collections import Counter

import numpy as np
import pytest
from hypothesis import given as drawing
from hypothesis import strategies as st
from PIL import Image

import samples
from samples import cvat, cvat_box, frame_files, label_studio, mot, said, zipped
from spred_reid.common.errors import InvalidInputError
from spred_reid.formats.boxes import annotations
from spred_reid.formats.boxes.regions import Box, Region, thin
from spred_reid.formats.records import Reading
from spred_reid.formats.sheets.cells import PLACEHOLDERS
from spred_reid.service.labels.label_studio import write_tasks
from spred_reid.service.storage import image_store
from support import given, in_memory, load_labels, noise, put, stored

NOON = "2027-01-31T12:00:00Z"


def opened(installation, crop):
    return Image.open(io.BytesIO(image_store.crop_image(installation, crop.crop_id)))


def assert_shows(installation, crop, track):
    assert (
        np.abs(np.mean(opened(installation, crop), axis=(0, 1)) - samples.COLOURS[track]).max() < 25
    )


def names(installation):
    return [crop.identity for crop in stored(installation)]


@pytest.mark.parametrize(
    ("files", "how"),
    [
        (
            lambda: {
                "a.zip": zipped(frame_files() | {"gt/gt.txt": mot(), "seqinfo.ini": "frameRate=10"})
            },
            {},
        ),
        (lambda: frame_files("{}.png", first=0), {"annotations": mot("1,1,0.8", ", "), "fps": 10}),
        (lambda: {"hall.mp4": samples.video()}, {"annotations": mot("1,4.4,5.1,0", "\t")}),
    ],
)
def test_a_recording_gives_a_few_crops_of_each_track(empty, files, how):
    files = files()
    result = put(empty, files, given(**how), batch="b", captured_at=NOON)
    crops = stored(empty)
    assert Counter(crop.track for crop in crops) == {"1": 6, "2": 5}
    assert result.left_out == {
        "more of a track than is kept": 28,
        "outside the frame, or too small": 1,
    }
    for crop in crops:
        assert_shows(empty, crop, int(crop.track))
        frame = int(crop.file.rpartition("/")[2].partition("-")[0])
        assert crop.captured_at.second + crop.captured_at.microsecond / 1e6 == pytest.approx(
            (frame - 1) / 10
        )
    assert put(empty, files, given(**how), batch="b", captured_at=NOON).duplicates == 11


def test_mot_rows_are_read_by_their_kind_and_bad_ones_named(empty):
    rows = (
        "1,1,2,5,20,41,1,1,1",
        "1,2,2,5,20,9,0,1,1",
        "1,3,2,5,20,8,1,3,1",
        "2,-1,4,5,20,42,0.9",
        "x",
        "99,4,1,1,9,9",
    )
    result = put(empty, frame_files(frames=2), given(annotations="\n".join(rows).encode()))
    assert [(crop.track, opened(empty, crop).size) for crop in stored(empty)] == [
        ("1", (20, 41)),
        (None, (20, 42)),
    ]
    assert result.left_out == {"marked to be ignored": 1, "not pedestrians": 1}
    assert [rejected.reason[:6] for rejected in result.rejected] == ["Row 5:", "Row 6:"]


def test_two_sequences_never_share_a_track(empty):
    one = frame_files(frames=2) | {"gt/gt.txt": mot(frames=2)}
    both = {f"{name}/{path}": data for name in ("a", "b") for path, data in one.items()}
    put(empty, {"mot.zip": zipped(both)}, given(has_camera=False))
    assert len({(crop.camera, crop.track) for crop in stored(empty)}) == 4


def test_a_whole_and_unhidden_view_is_the_one_kept():
    boxes = [Box(-15, 0, 5, 40), Box(20, 0, 40, 40), Box(60, 0, 80, 40)]
    track = [Region(n, n, box, "1") for n, box in enumerate(boxes)]
    in_front = Region(9, 1, Box(22, 0, 42, 50))
    assert thin([*track, in_front], 1, Box(0, 0, 100, 100)) == [in_front, track[2]]


@drawing(
    st.lists(
        st.tuples(st.integers(1, 99), st.integers(0, 3), *[st.integers(-50, 500)] * 4), min_size=1
    ),
    st.sampled_from([",", ", ", " ", ";", "\t"]),
)
def test_mot_and_cvat_agree_on_the_same_boxes(rows, separator):
    text = "\r\n".join(separator.join(map(str, row)) + separator for row in rows)
    xml = "".join(
        f'<track id="{t}">{cvat_box("", (x - 1, y - 1, x + w - 1, y + h - 1), frame=f - 1)}</track>'
        for f, t, x, y, w, h in rows
    )
    first, second = (
        annotations.read(in_memory("a", data), Reading()) for data in (text.encode(), cvat(xml))
    )
    assert first.regions == second.regions
    assert len(first.regions) == len(rows)


def test_a_cvat_box_marked_outside_makes_no_crop(empty):
    boxes = cvat_box("Kim", frame=0, outside=0) + cvat_box("Kim", frame=1, outside=1)
    xml = cvat(
        f'<track id="0" label="person">{boxes}</track><track id="1" label="car">{boxes}</track>'
    )
    export = frame_files("images/frame_{:06}.png", first=0, frames=2) | {"annotations.xml": xml}
    result = put(empty, {"task.zip": zipped(export)})
    (crop,) = stored(empty)
    assert (crop.identity, result.left_out) == ("Kim", {"marked outside": 2, "not people": 1})
    assert_shows(empty, crop, 1)


def test_cvat_labels_stored_crops_from_its_zip(empty):
    put(empty, {f"hall/{n}.png": noise(n) for n in range(3)})
    images = [cvat_box("007"), cvat_box("__undefined__"), cvat_box("a") + cvat_box("b")]
    xml = cvat(
        "".join(f'<image name="hall/{n}.png">{boxes}</image>' for n, boxes in enumerate(images))
    )
    result = load_labels(empty, zipped({"annotations.xml": xml}), name="task.zip")
    assert (names(empty), len(result.rejected)) == (["007", None, None], 2)


def test_label_studio_boxes_are_percentages(empty):
    box = {"x": 100 / 160, "y": 400 / 96, "width": 12.5, "height": 4100 / 96}
    export = label_studio(("/data/upload/3/9c41e7ab-000001.png", [said("Kim", **box)]))
    put(empty, frame_files(frames=1), given(annotations=export))
    (crop,) = stored(empty)
    assert crop.identity == "Kim"
    assert_shows(empty, crop, 1)


def test_label_studio_names_are_tried_exactly_and_then_without_their_prefix(empty):
    files = ["a.png", "9c41e7ab-a.png", "b.png", "x/c d.png", "x/e.png", "y/e.png", "f.png"]
    put(empty, {name: noise(seed) for seed, name in enumerate(files)})
    export = json.loads(
        label_studio(
            ("/data/upload/3/9c41e7ab-a.png", [said("exact")]),
            ("/data/upload/3/12345678-b.png", [said("renamed")], [said("renamed")]),
            ("/data/local-files/?d=root/x/c%20d.png", [said("local"), said("clear", "quality")]),
            ("/data/upload/3/12345678-e.png", [said("ambiguous")]),
            ("https://example.org/none.png", [said("unmatched")]),
            ("f.png", [said("one")], [said("other")]),
            ("a.png", [said("skipped")]),
        )
    )
    export[-1]["annotations"][0]["was_cancelled"] = True
    dry = load_labels(empty, json.dumps(export), dry_run=True)
    assert (dry.accepted, dry.understood[0].identity, names(empty)) == (3, "exact", [None] * 7)
    result = load_labels(empty, json.dumps(export))
    assert names(empty) == [None, "exact", "renamed", "local", None, None, None]
    for rejected, cause in zip(result.rejected, ["ambiguous", "No crop", "disagree"], strict=True):
        assert cause in rejected.reason


@drawing(st.lists(st.text().filter(lambda who: who.strip() not in {"", *PLACEHOLDERS}), max_size=4))
def test_label_studio_gives_back_any_name(people):
    export = label_studio(*((f"{n}.png", [said(who, "any")]) for n, who in enumerate(people)))
    rows = annotations.label_rows(in_memory("a", export), Reading())
    assert [row.cells["identity"] for row in rows] == [who.strip() for who in people]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (label_studio(("a.png", [said("x", "first"), said("y", "second")])), "first, second"),
        (b'[{"image": "a.png", "who": "x"}]', "not JSON-MIN"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><annotations/>', "not plain XML"),
        (cvat('<image name="a.png"><tag label="person"/></image>'), "no identities"),
    ],
)
def test_an_unclear_export_is_refused_with_its_cause(empty, data, cause):
    with pytest.raises(InvalidInputError, match=cause):
        load_labels(empty, data)


def test_tasks_go_out_and_come_back_as_labels(anywhere):
    put(anywhere, {"a.png": noise(1), "b.png": noise(2)}, batch="mon", track="1")
    put(anywhere, {"a.png": noise(3), "known.png": noise(4)}, batch="tue")
    load_labels(anywhere, "file,identity\nknown.png,Kim")
    data = io.BytesIO()
    assert write_tasks(anywhere, data, batch=None, limit=9) == 2
    archive = zipfile.ZipFile(data)
    export = json.loads(archive.read("tasks.json"))
    assert archive.read(export[0]["data"]["image"].partition("=")[2]) == noise(3)
    for task in export:
        task["annotations"] = [{"result": [said(task["data"]["batch"], "identity")]}]
    load_labels(anywhere, json.dumps(export))
    assert names(anywhere) == ["mon", "mon", "tue", "Kim"]


def test_a_spreadsheet_that_dropped_zeros_does_not_relabel_anyone(empty):
    put(empty, {"a.png": noise(1), "b.png": noise(2)})
    load_labels(empty, "file,identity\na.png,007")
    result = load_labels(empty, "file,identity\na.png,7\nb.png,7")
    assert (names(empty), "007 into 7" in result.rejected[1].reason) == (["007", None], True)
