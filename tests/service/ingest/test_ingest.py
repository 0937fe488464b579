import os

import pytest

from spred_reid.common.errors import InvalidInputError
from spred_reid.service.crops import batch_admin
from spred_reid.service.labels import labelling
from spred_reid.service.storage import image_store
from support import delete_crop, given, noise, put, put_manifest, stored


def stored_images(installation):
    return b"".join(map(installation.blobs.get, installation.blobs.listing()))


def test_a_bad_file_is_rejected_by_name_and_the_rest_goes_in(anywhere):
    result = put(anywhere, {"a.png": noise(1), "cut.png": noise(2)[:90], "notes.jpg": b"hello"})
    assert (result.accepted, [r.file for r in result.rejected]) == (1, ["cut.png", "notes.jpg"])
    assert image_store.crop_image(anywhere, result.crop_ids[0]) == noise(1)


def test_a_batch_of_nothing_usable_is_not_created(anywhere):
    put(anywhere, {"notes.jpg": b"hello"}, batch="b")
    assert batch_admin.list_batches(anywhere) == []


def test_a_retry_is_harmless(anywhere):
    files = {"a.png": noise(1), "b.png": noise(2), "a again.png": noise(1)}
    first, second = put(anywhere, files, batch="b"), put(anywhere, files, batch="b")
    assert [(r.accepted, r.duplicates) for r in (first, second)] == [(2, 1), (0, 3)]
    assert first.crop_ids == second.crop_ids
    assert stored_images(anywhere) == noise(1) + noise(2)


@pytest.mark.parametrize("change", [{"camera": "x"}, {"site": "x"}, {"captured_at": "2027-01-01"}])
def test_the_same_bytes_from_elsewhere_are_no_duplicate(anywhere, change):
    put(anywhere, {"a.png": noise(1)})
    assert put(anywhere, {"a.png": noise(1)}, **change).accepted == 1


def test_a_batch_keeps_its_site_and_use(anywhere):
    put(anywhere, {"a.png": noise(1)}, batch="b", site="north", use="train")
    put(anywhere, {"b.png": noise(2)}, batch="b")
    assert [(b.site, b.use, b.crops) for b in batch_admin.list_batches(anywhere)] == [
        ("north", "train", 2)
    ]
    with pytest.raises(InvalidInputError, match="already exists with site 'north'"):
        put(anywhere, {"c.png": noise(3)}, batch="b", use="search")


def test_a_folder_is_read_to_any_depth_without_its_clutter(anywhere, tmp_path):
    names = [
        "a/1.png",
        "b/c/1.PNG",
        ".git/2.png",
        "a/._1.png",
        "Thumbs.db",
        os.fsdecode(b"\xff.png"),
    ]
    for seed, name in enumerate(names):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(noise(seed))
    result = put_manifest(anywhere, tmp_path / "in")
    assert [crop.file for crop in stored(anywhere)] == ["a/1.png", "b/c/1.PNG"]
    assert '"file":"?.png"' in result.model_dump_json()


def test_a_manifest_describes_its_crops_and_bad_rows_are_named(anywhere, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.png").write_bytes(noise(1))
    (tmp_path / "m.csv").write_text(
        "file,camera,captured_at,track,identity\n"
        "in\\a.png,01,2027-01-31T14:05:00+01:00,5,007\n"
        "gone.png,01\n"
        "in/a.png,01,03/02/2027\n"
        ",01\n"
    )
    result = put_manifest(anywhere, tmp_path / "m.csv")
    (crop,) = stored(anywhere)
    assert (crop.file, crop.camera, crop.track, crop.identity) == ("in/a.png", "01", "5", "007")
    assert crop.captured_at.isoformat() == "2027-01-31T13:05:00+00:00"
    for rejected, cause in zip(
        result.rejected, ["No such file", "ambiguous", "Row 5"], strict=True
    ):
        assert cause in rejected.reason


def test_a_manifest_sent_again_does_not_undo_a_correction(anywhere, tmp_path):
    (tmp_path / "a.png").write_bytes(noise(1))
    (tmp_path / "m.csv").write_text("file,camera,identity\na.png,1,wrong")
    put_manifest(anywhere, tmp_path / "m.csv")
    labelling.add_labels(anywhere, {1: {"file": "a.png", "identity": "right"}})
    put_manifest(anywhere, tmp_path / "m.csv")
    assert stored(anywhere)[0].identity == "right"


def test_an_uploaded_manifest_names_only_uploads(anywhere, tmp_path):
    (tmp_path / "secret.png").write_bytes(noise(0))
    manifest = f"file,camera\nday/a.png,1\n{tmp_path}/secret.png,1\n".encode()
    result = put(anywhere, {"a.png": noise(1), "extra.png": noise(2)}, given(manifest=manifest))
    assert [crop.file for crop in stored(anywhere)] == ["day/a.png"]
    assert [r.file for r in result.rejected] == [f"{tmp_path}/secret.png", "extra.png"]


def test_one_upload_never_stands_for_two_files_of_a_manifest(anywhere):
    manifest = b"file,camera\nnorth/1.png,north\nsouth/1.png,south\n"
    result = put(anywhere, {"1.png": noise(1)}, given(manifest=manifest))
    assert (result.accepted, len(result.rejected)) == (0, 2)


def test_deleting_a_crop_removes_its_image_and_never_reuses_its_id(anywhere):
    first, second, last = put(anywhere, {f"{n}.png": noise(n) for n in range(3)}).crop_ids
    delete_crop(anywhere, second)
    assert stored_images(anywhere) == noise(0) + noise(2)
    assert image_store.crop_image(anywhere, last) == noise(2)
    for crop_id in (first, last):
        delete_crop(anywhere, crop_id)
    assert list(anywhere.blobs.listing()) == []
    assert put(anywhere, {"a.png": noise(1)}).crop_ids == [last + 1]
