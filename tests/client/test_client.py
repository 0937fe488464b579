import csv
import io
import os
import subprocess
import sys
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from PIL import Image

from spred_reid.client import Client, ServerError
from support import encode, noise, serving, wait_for

NOON = datetime(2027, 1, 31, 12, tzinfo=UTC)


def test_it_uploads_labels_searches_by_track_and_exports(trained, person):
    seen = Image.open(io.BytesIO(person))
    frames = [
        (encode(seen, "JPEG", quality=95 - n % 9), NOON + timedelta(seconds=n)) for n in range(210)
    ]
    with serving(trained) as (url, key), Client(url, key) as client:
        stored = client.upload([*frames, b"no image"], camera="=1+1", track="7")
        assert (stored["accepted"], len(stored["rejected"])) == (210, 1)
        assert client.label({stored["crop_ids"][0]: "007"})["accepted"] == 1
        wait_for(lambda: client.query(person)["searched"] == 410)

        first, *others = client.query(person, k=5, group="track")["matches"]
        assert (first["identity"], [match["batch"] for match in others]) == ("007", ["gallery"] * 4)
        assert first["span"] == {
            "crops": 210,
            "first_at": "2027-01-31T12:00:00Z",
            "last_at": "2027-01-31T12:03:29Z",
        }
        assert client.query(person, since=NOON + timedelta(seconds=200))["searched"] == 10
        # Its own track is no evidence that the person was seen again.
        assert client.query(crop_id=first["crop_id"], camera="=1+1")["verdict"] == "no_match"

        chosen = {"crop_ids": [stored["crop_ids"][1], others[0]["crop_id"]], "case": "@one"}
        archive = zipfile.ZipFile(io.BytesIO(client.call("POST", "/export", json=chosen)))
        with pytest.raises(ServerError, match="not an image"):
            client.query(b"no image")
    earlier, later = csv.DictReader(io.StringIO(archive.read("hits.csv").decode("utf-8-sig")))
    assert (later["camera"], later["case"], earlier["track"]) == ("'=1+1", "'@one", "")
    assert archive.read(later["image"]) == frames[1][0]


def test_the_tracker_example_runs_without_the_heavy_libraries(empty, tmp_path):
    (tmp_path / "frames").mkdir()
    for number in range(30):
        (tmp_path / f"frames/{number:03}.png").write_bytes(noise(number))
    rows = [f"{frame},{track},{track},2,4,10,1" for frame in range(1, 31) for track in (1, 2)]
    (tmp_path / "tracks.txt").write_text("\n".join(rows))
    example = Path(__file__).parents[2] / "examples/from_tracker.py"
    with serving(empty) as (url, key), Client(url, key) as client:
        command = [sys.executable, "-X", "importtime", example, url, "hall", "frames", "tracks.txt"]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | {"SPRED_KEY": key},
            capture_output=True,
            check=True,
        )
        crops = client.call("GET", "/crops")["crops"]
    assert [crop["track"] for crop in crops] == ["1"] * 3 + ["2"] * 3
    imported = {line.rpartition(b"|")[2].strip() for line in done.stderr.splitlines()}
    assert b"httpx2" in imported
    assert not imported & {b"torch", b"faiss", b"onnxruntime", b"sqlalchemy"}
