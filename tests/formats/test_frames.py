"""A box is cut from its own picture, by what the export states. A stray file changes nothing."""

import json

import pytest

from footage import PERSON, cut, frame, stills, tracks, video
from samples import cvat_box, label_studio, zipped
from spred_reid.common.errors import InvalidInputError
from support import encode, noise

STRAYS = {
    "extract.log": b"done",
    "preview.jpg": noise(1),
    "0.png.bak": b"",
    "images/logo_2.png": noise(2),
}


def export(frames, meta="", **track):
    """Return CVAT's XML of one track, whose frames count from 0."""
    boxes = "".join(cvat_box("Kim", PERSON, frame=number) for number in frames)
    said = "".join(f' {name}="{value}"' for name, value in track.items())
    track = f'<track id="0" label="person"{said}>{boxes}</track>'
    return f"<annotations><meta>{meta}</meta>{track}</annotations>"


def task(kind="task", **stated):
    return f"<{kind}>{''.join(f'<{k}>{v}</{k}>' for k, v in stated.items())}</{kind}>"


@pytest.mark.parametrize(
    ("name", "shift"),
    [("frame_{:04}.png", 0), ("{}.png", -1), ("{}_cam2.png", 0), ("shot {}", 0)],
)
def test_numbered_frames_are_found_among_stray_files(name, shift):
    found = cut(stills(name, range(1, 12), shift) | STRAYS, tracks([2, 11]))
    assert (found.frames, found.warnings) == ([2, 11], "")


@pytest.mark.parametrize(
    "names",
    [["14-00-58", "14-00-59", "14-01-00"], ["1800000009", "1800000010", "1800000020"], "abc"],
)
def test_names_that_are_no_count_are_taken_in_order_with_a_warning(names):
    files = {f"{name}.png": encode(frame(number)) for number, name in enumerate(names, start=1)}
    found = cut(files, tracks([1, 3]))
    assert (found.frames, "do not number the frames" in found.warnings) == ([1, 3], True)


def test_two_sequences_are_not_taken_for_one():
    found = cut(stills("east/{}.png", [1, 2, 3]) | stills("west/{}.png", [1, 2]), tracks([1]))
    assert (found.frames, "several sequences" in found.rejected[0]) == ([], True)


@pytest.mark.parametrize(
    ("files", "meta", "frames"),
    [
        (
            stills("images/frame_{:06}.PNG", range(11, 14), -1),
            task("job", start_frame=10),
            [10, 12],
        ),
        (stills("images/frame_{:06}.PNG", range(2, 5), -1), "", [1, 3]),
        (stills("frame_{:06}.png", range(1, 5)), "", [1, 3]),
        (
            {f"{n}.png": encode(frame(number)) for n, number in enumerate([3, 8, 13], start=1)},
            task(start_frame=2, stop_frame=12, frame_filter="step=5"),
            [2, 12],
        ),
        (
            {f"{name}.png": encode(frame(n)) for name, n in zip("abc", [5, 7, 9], strict=True)},
            task("job", mode="annotation", start_frame=4, size=3, frame_filter="step=2"),
            [4, 8],
        ),
        (
            stills("frame_{:06}.png", range(1, 5)) | {"cover.png": noise(1)},
            task(mode="annotation", size=4),
            [0, 3],
        ),
    ],
    ids=["job", "first frame deleted", "extracted", "step", "job of pictures", "stray picture"],
)
def test_cvat_frames_go_by_their_start_and_step(files, meta, frames):
    assert cut(files, export(frames, meta)).frames == [number + 1 for number in frames]


def test_a_cvat_task_of_pictures_numbers_them_in_the_order_of_text():
    files = stills("images/{}.png", range(1, 12))
    xml = export([0, 1, 3], task(mode="annotation"))
    found = cut({"task.zip": zipped(files | {"annotations.xml": xml})})
    assert (found.frames, "10 comes before 2" in found.warnings) == ([1, 10, 2], True)
    short = cut(files, export([0], task(mode="annotation", size=12)))
    assert "has 12 pictures, and 11 were given" in short.rejected[0]


@pytest.mark.parametrize("source", ["stills", "video"])
def test_a_cvat_video_exported_for_images_names_frames_without_an_extension(source):
    files = stills("frame_{:06}.PNG", [1, 2, 3], -1) if source == "stills" else {"a": video()}
    image = f'<image name="frame_000002">{cvat_box("Kim", PERSON)}</image>'
    assert cut(files, f"<annotations>{image}</annotations>").frames == [3]


def test_a_cvat_project_is_refused():
    meta = f"<project><tasks>{task(size=2)}{task(size=9)}</tasks></project>"
    with pytest.raises(InvalidInputError, match=r"2 tasks.*Export one task"):
        cut({"hall.mp4": video()}, export([3], meta, task_id=2))


def in_label_studio(*labels, size=(96, 64)):
    """Each label has a box. The first is around the person."""
    box = {"x": 100 / 6, "y": 12.5, "width": 100 / 6 - 0.01, "height": 62.5}
    results = [
        {"id": f"r{n}", "original_width": size[0], "original_height": size[1]}
        | {"value": box | {"x": box["x"] + 30 * n, "rectanglelabels": [label]}}
        for n, label in enumerate(labels)
    ]
    return label_studio(("2.png", results))


def sized(width, height):
    meta = task(original_size=f"<width>{width}</width><height>{height}</height>")
    image = f'<image name="2.png" width="{width}" height="{height}">{cvat_box("", PERSON)}</image>'
    seqinfo = f"imWidth={width}\nimHeight={height}"
    return [
        ("a", export([1], meta)),
        ("a", f"<annotations>{image}</annotations>"),
        ("a", in_label_studio("Person", size=(width, height))),
        ("a.zip", zipped({"gt/gt.txt": tracks([2]), "seqinfo.ini": seqinfo})),
    ]


@pytest.mark.parametrize("kind", range(4), ids=["CVAT video", "CVAT images", "Label Studio", "MOT"])
def test_boxes_are_scaled_to_the_pictures_given_if_their_shape_is_the_same(kind):
    files = {f"{number}.png": encode(frame(number, scale=2)) for number in (1, 2)}
    name, fitting = sized(96, 64)[kind]
    assert cut(files, fitting, name).frames == [2]
    (reason,) = cut(files, sized(96, 96)[kind][1], name).rejected
    assert "96 x 96, and this one is 192 x 128" in reason


def test_label_studio_leaves_out_cars_and_names_each_crop_apart():
    found = cut(stills("{}.png", [2]), in_label_studio("Person", "Car", "Person"))
    assert (found.frames, found.left_out) == ([2, None], {"not people": 1})
    assert len({entry.file for entry in found.entries}) == 2


def test_a_label_studio_box_that_has_lost_a_coordinate_is_rejected():
    tasks = json.loads(in_label_studio("Person"))
    tasks[0]["annotations"][0]["result"][0]["value"]["x"] = None
    assert "a box has no x" in cut(stills("{}.png", [2]), json.dumps(tasks)).rejected[0]


def test_label_studios_export_of_a_video_is_refused_as_that():
    result = {"type": "videorectangle", "value": {"sequence": [{"frame": 1}]}}
    tasks = [{"data": {"video": "hall.mp4"}, "annotations": [{"result": [result]}]}]
    with pytest.raises(InvalidInputError, match="export of a video, which is not read"):
        cut({"hall.mp4": video()}, json.dumps(tasks))
