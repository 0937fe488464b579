"""What `ingest` and `labels import` say and show, where an input may not mean what it seems to."""

import io
import json
import stat
import tempfile

import numpy as np
from PIL import Image

from footage import frame, stills, tracks
from samples import workbook
from spred_reid.service.ingest.contact_sheet import ContactSheet
from support import encode, given, noise, put, stored


def lay_out(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())


def greens(jpeg):
    """Return the numbers of the frames whose person a contact sheet shows."""
    pixels = np.asarray(Image.open(io.BytesIO(jpeg))).astype(int)
    people = pixels[(pixels[..., 0] > 245) & (pixels[..., 2] < 10)]
    return np.flatnonzero(np.bincount((people[:, 1] + 5) // 10) > 200).tolist()


def test_a_dry_run_shows_the_crops_and_stores_none(empty, command, tmp_path, monkeypatch):
    lay_out(tmp_path, stills("frames/{}.png", range(1, 9)) | {"a.txt": tracks([2, 7])})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ingest = ["ingest", "frames", "--annotations", "a.txt"]

    said = command(empty, *ingest, "--dry-run").output
    (sheet,) = tmp_path.glob("contact-sheet-*.jpg")
    assert (str(sheet) in said, "16 x 40 pixels" in said) == (True, True)
    assert (greens(sheet.read_bytes()), stat.S_IMODE(sheet.stat().st_mode)) == ([2, 7], 0o600)

    named = [*ingest, "--first-frame", "0", "--contact-sheet", "b.jpg"]
    done = command(empty, *named, "--dry-run", "--json")
    assert json.loads(done.stdout)["understood"]["typical_size"] == [16, 40]
    assert greens((tmp_path / "b.jpg").read_bytes()) == [3, 8]
    assert "Add --dry-run" in str(command(empty, *named).exception)
    assert stored(empty) == []


def test_a_contact_sheet_is_drawn_from_the_whole_of_a_long_input():
    sheet = ContactSheet()
    for number in range(1, 11):
        crop = encode(frame(number))
        for _ in range(40):
            sheet.add(crop, identity="Zoë", track=str(number))
    assert greens(jpeg := sheet.jpeg()) == list(range(1, 11))
    assert max(Image.open(io.BytesIO(jpeg)).size) < 2000


def test_the_label_list_beside_ground_truth_is_read_and_a_folder_is_refused(
    empty, command, tmp_path
):
    truth = {
        "gt/gt.txt": "1,1,17,9,16,40,1,2,1\n1,2,50,4,40,12,1,1,1",
        "gt/labels.txt": "car\nperson",
    }
    lay_out(tmp_path, stills("img1/{}.png", [1, 2]) | truth)
    ingest = ["ingest", str(tmp_path / "img1"), "--annotations"]
    assert "These are read" in str(command(empty, *ingest, str(tmp_path / "gt")).exception)
    command(empty, *ingest, str(tmp_path / "gt/gt.txt"))
    assert [crop.track for crop in stored(empty)] == ["1"]


def test_a_trackers_folders_are_tracks_and_not_one_identity(empty, command, tmp_path):
    names = ["0/1/1.png", "0/1/2.png", "0/2/1.png", "0/-1/1.png"]
    lay_out(tmp_path / "crops", {name: noise(seed) for seed, name in enumerate(names)})
    ingest = ["ingest", str(tmp_path / "crops"), "--layout"]
    sheet = ["--dry-run", "--contact-sheet", str(tmp_path / "a.jpg")]
    assert "use the layout tracks" in command(empty, *ingest, "identities", *sheet).stdout
    assert "Warning" not in command(empty, *ingest, "tracks").stdout
    assert [crop.track for crop in stored(empty)] == [None, "0/1", "0/1", "0/2"]


def test_an_upload_takes_the_first_frame_and_gives_the_warnings(empty, connect):
    files = [("files", file) for file in stills("{}.png", [1, 2]).items()]
    files.append(("annotations", b"frame,x,y,w,h\n1,17,9,16,40"))
    answer = connect(empty).post("/batches", files=files, data={"first_frame": 0}).json()
    assert ["No column names the track" in warning for warning in answer["warnings"]] == [True]
    assert [crop.file for crop in stored(empty)] == ["upload/000002-2.jpg"]


def test_a_track_with_two_identities_is_named_unless_a_gap_parts_them(empty):
    rows = ["0.png,12:00,Kim", "1.png,12:01,Lee", "2.png,12:02,", "3.png,15:00,Lee"]
    manifest = "track,file,captured_at,identity" + "".join(
        "\n4," + row.replace(",", ",2027-01-04T", 1) for row in rows
    )
    result = put(empty, {f"{n}.png": noise(n) for n in range(4)}, given(manifest=manifest.encode()))
    (rejected,) = result.rejected
    assert (rejected.file, "'Lee', but 0.png is 'Kim'" in rejected.reason) == ("1.png", True)
    assert [crop.identity for crop in stored(empty)] == ["Kim", "Kim", "Lee"]


def test_a_label_import_counts_its_blank_rows_and_says_nothing_else(empty, command, tmp_path):
    put(empty, {"a.png": noise(1), "b.png": noise(2)})
    lay_out(tmp_path, {"a.xlsx": workbook([["file", "identity"], ["a.png"], ["b.png", "Kim"]])})
    done = command(empty, "labels", "import", str(tmp_path / "a.xlsx"))
    assert (done.stderr, "Passed over 1 rows that give no identity" in done.stdout) == ("", True)
