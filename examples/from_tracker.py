"""Feed a tracker's output to the server: a few crops of each track, sent when the track ends.

    SPRED_KEY=... python examples/from_tracker.py http://localhost:8000 hall frames/ tracks.txt

Replace `recorded` with your own tracker. Here it replays numbered frames and a MOT Challenge file.
"""

import csv
import io
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from PIL import Image

from spred_reid.client import Client

EVERY = timedelta(seconds=0.5)  # between the crops that are kept of a track
LOST_AFTER = timedelta(seconds=2)

Box = tuple[float, float, float, float]
Frame = tuple[datetime, Image.Image, dict[str, Box]]


def recorded(frames: Path, tracks: Path) -> Iterator[Frame]:
    """Yield each frame's time, its picture, and (left, top, right, bottom) for each track."""
    boxes, start = defaultdict(dict), datetime.now(UTC)
    for number, track, *box in csv.reader(tracks.read_text().splitlines()):
        left, top, width, height = map(float, box[:4])
        boxes[int(number)][track] = left, top, left + width, top + height
    for number, path in enumerate(sorted(frames.iterdir()), start=1):
        yield start + timedelta(seconds=number / 25), Image.open(path), boxes[number]


def feed(client: Client, camera: str, frames: Iterable[Frame]) -> None:
    # Each run is a batch, since a tracker numbers its tracks from 1 again when it restarts.
    batch, kept = f"{camera}-{datetime.now(UTC):%Y%m%dT%H%M%S}", defaultdict(list)

    def send(track: str) -> None:
        result = client.upload(kept.pop(track), camera=camera, batch=batch, track=track)
        print(f"Track {track}: {result['accepted']} crops")

    for time, picture, boxes in frames:
        for track, box in boxes.items():
            if track not in kept or time - kept[track][-1][1] >= EVERY:
                picture.crop(box).convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=92)
                kept[track].append((jpeg.getvalue(), time))
        for track in [track for track, crops in kept.items() if time - crops[-1][1] > LOST_AFTER]:
            send(track)
    for track in list(kept):
        send(track)


if __name__ == "__main__":
    url, camera, frames, tracks = sys.argv[1:]
    with Client(url, os.environ["SPRED_KEY"]) as client:
        feed(client, camera, recorded(Path(frames), Path(tracks)))
