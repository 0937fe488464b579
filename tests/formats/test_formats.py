"""Crops from data sets, folders and archives."""

import io
import os
import zipfile
from contextlib import ExitStack

import pytest
from hypothesis import given as drawing
from hypothesis import strategies as st
from PIL import Image

from samples import tarred, workbook, zipped
from spred_reid.common.errors import InvalidInputError
from spred_reid.formats import archives
from spred_reid.service.crops import batch_admin
from spred_reid.service.ingest.batch_writer import Defaults
from spred_reid.service.ingest.folder_watch import Watcher
from support import encode, given, in_memory, noise, put, put_manifest, reopen, stored


def pictures(*names):
    return {name: noise(seed) for seed, name in enumerate(names)}


@pytest.fixture(params=["folder", "zip", "tar.gz"])
def bring(request, empty, tmp_path):
    """Ingest files from a folder or an archive named `set`."""

    def ingest(files, **reading):
        if request.param != "folder":
            wrapped = {f"wrapper/{name}": data for name, data in files.items()}
            archive = zipped(wrapped) if request.param == "zip" else tarred(wrapped, "gz")
            return put(empty, {f"set.{request.param}": archive}, given(**reading))
        for name, data in files.items():
            (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "set" / name).write_bytes(data)
        return put_manifest(empty, tmp_path / "set", given(**reading))

    return ingest


def seen(installation):
    return sorted((crop.camera, crop.identity or "") for crop in stored(installation))


def test_market_comes_with_its_people_but_without_junk(bring, empty):
    files = pictures(
        "bounding_box_train/0002_c1s1_000451_03.jpg",
        "bounding_box_test/0777_c12s6_020150_00.jpg.jpg",
        "bounding_box_test/-1_c5s1_000930_04.jpg",
        "bounding_box_test/0000_c2s4_011200_02.jpg",
        "query/0777_c3_f0081234.jpg",
        "gt_bbox/0002_c1s1_000451_00.jpg",
    )
    result = bring(files | {"query/Thumbs.db": b"x", "readme.txt": b"x"})
    assert seen(empty) == [("1", "0002"), ("12", "0777"), ("2", ""), ("3", "0777")]
    assert (result.rejected, result.left_out["junk"], sum(result.left_out.values())) == ([], 1, 4)
    assert stored(empty)[0].site == "set"


def test_one_split_of_veri_can_be_taken(bring, empty):
    bring(
        pictures("image_train/0215_c014_0005_0.jpg", "image_test/0002_c002_1_0.jpg"), split="train"
    )
    assert seen(empty) == [("14", "0215")]


def test_msmt17s_person_0_is_real_and_two_people(bring, empty):
    name = "0000/0000_000_{:02}_0303noon_0456_1.jpg".format
    lists = {
        "list_train.txt": f"{name(1)} 0\r\n".encode(),
        "list_query.txt": f"{name(15)} 0".encode(),
    }
    bring(pictures(f"mask_train_v2/{name(1)}", f"mask_test_v2/{name(15)}") | lists)
    assert seen(empty) == [("1", "train-0000"), ("15", "test-0000")]


@pytest.mark.parametrize(
    ("layout", "found"),
    [("cameras", [("007", ""), ("7", "")]), ("identities", [("unknown", "007"), ("unknown", "7")])],
)
def test_the_user_says_what_folders_stand_for(bring, empty, layout, found):
    bring(pictures("007/a.JPG", "7/monday/a.jpg"), layout=layout)
    assert seen(empty) == found


def test_a_manifest_among_the_files_describes_them_in_the_sites_time(empty):
    installation = reopen(empty, site_timezones={"north": "Asia/Tokyo"})
    sheet = workbook([["Path", "Cam", "Timestamp"], ["a\\1.png", 3, "31.01.2027 09:00"]])
    files = pictures("top/a/1.png", "top/b/a/1.png") | {"top/manifest.xlsx": sheet}
    result = put(installation, {"night.zip": zipped(files)}, site="north")
    (crop,) = stored(installation)
    assert (crop.camera, crop.captured_at.isoformat()) == ("3", "2027-01-31T00:00:00+00:00")
    assert [rejected.file for rejected in result.rejected] == ["b/a/1.png"]


def test_archives_from_windows_and_macos_keep_their_names(empty):
    files = pictures("hall\\1.png", "cafXXX.png", "__MACOSX/hall/._1.png", "./b.png", ".DS_Store")
    unflagged = zipped(files).replace(b"cafXXX", "cafe\u0301".encode())
    result = put(empty, {"a.zip": unflagged})
    assert [crop.file for crop in stored(empty)] == ["hall/1.png", "café.png", "b.png"]
    assert result.rejected == []


def test_no_path_in_an_archive_reaches_outside_it(empty, tmp_path):
    (secret := tmp_path / "secret.png").write_bytes(noise(9))
    files = pictures("../up.png", "a/../../up.png", str(tmp_path / "new.png"), "C:\\up.png")
    files |= {"link.png": str(secret), "inner.zip": zipped(pictures("a.png"))}
    result = put(empty, {"a.tar": tarred(files)})
    assert (result.accepted, len(result.rejected)) == (0, 6)
    listing = zipped({"manifest.csv": f"file,camera\n{secret},1\n../secret.png,1"})
    assert put(empty, {"b.zip": listing}).accepted == 0
    assert {path.name for path in tmp_path.iterdir()} == {"empty", "secret.png"}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: zipped({"a.png": bytes(2**27)}), "100 times its size"),
        (lambda: tarred({"a.png": bytes(2**27)}, "gz"), "100 times its size"),
        (lambda: zipped(pictures("a.png"), zipfile.ZIP_BZIP2), "other than Deflate"),
        (lambda: zipped(pictures("a.png"))[:-30], "Cannot unpack"),
        (lambda: tarred(pictures("a.png", "b.png"))[:1100], "cut off"),
        (lambda: tarred(pictures("a.png", "b.png"), "xz")[:-50], "Cannot unpack"),
        (lambda: zipped(pictures("a", "b", "c", "d")), "over 3 entries"),
    ],
)
def test_a_bad_archive_is_refused_whole(empty, monkeypatch, make, cause):
    monkeypatch.setattr(archives, "MAX_ENTRIES", 3)
    with pytest.raises(InvalidInputError, match=cause):
        put(empty, {"a.tgz": make()})
    assert stored(empty) == []


@drawing(
    st.dictionaries(
        st.from_regex(r"\w{1,5}(/\w{1,60}){0,2}", fullmatch=True), st.binary(), max_size=5
    ),
    st.sampled_from([zipped, tarred, lambda files: tarred(files, "bz2")]),
)
def test_what_is_packed_is_read_back_in_any_order(files, pack):
    with ExitStack() as opened:
        found = archives.members(in_memory("a", pack(files)), opened)
        assert [file.read(10**6) for file in reversed(found)] == list(files.values())[::-1]


def test_heic_is_taken_and_shown_as_jpeg(empty, connect):
    data = encode(Image.new("RGB", (32, 64), "red"), "HEIF")
    (crop_id,) = put(empty, {"a.heic": data}).crop_ids
    client, path = connect(empty), f"/crops/{crop_id}/image"
    assert client.get(path).content == data
    assert Image.open(io.BytesIO(client.get(f"{path}?viewable=true").content)).format == "JPEG"


def test_a_dry_run_foretells_the_real_one_and_stores_nothing(anywhere):
    put(anywhere, pictures("old.png"), camera="1")
    files = pictures("a", "b", "c") | {"twin": noise(1), "bad": b"x"}
    sheet = b"file,camera,track,who\na,1\nb,1,5,Kim\nc,2,5\ntwin,1\nbad,1"
    before = anywhere.database.head(), list(anywhere.blobs.listing())
    dry = put(anywhere, files, given(manifest=sheet), dry_run=True, batch="b")
    assert (anywhere.database.head(), list(anywhere.blobs.listing())) == before
    assert (dry.understood.cameras, dry.understood.tracks) == ({"1": 3, "2": 1}, 2)
    real = put(anywhere, files, given(manifest=sheet), batch="b")
    assert [(r.accepted, r.duplicates, len(r.rejected)) for r in (dry, real)] == [(2, 2, 1)] * 2


def test_a_watched_folder_waits_for_files_to_be_whole(empty, tmp_path):
    (gate := tmp_path / "drop/gate").mkdir(parents=True)
    watcher = Watcher(empty, gate.parent, Defaults(batch="drop"), "cameras")

    def look(**files):
        for name, data in files.items():
            (path := gate / name.replace("_", ".")).write_bytes(data)
            os.utime(path, (1.8e9, 1.8e9))
        return [(result.accepted, len(result.rejected)) for result in watcher.look()]

    assert look(a_png=noise(1)[:50], b_part=noise(2)) == []
    assert look(a_png=noise(1)[:90]) == []
    assert look() == [(0, 1)]
    assert look(a_png=noise(1)) == []
    assert (look(), look()) == ([(1, 0)], [])
    (crop,) = stored(empty)
    assert (crop.batch, crop.camera, crop.captured_at.timestamp()) == (
        "drop-2027-01-15",
        "gate",
        1.8e9,
    )
    assert len(batch_admin.list_batches(empty)) == 1
