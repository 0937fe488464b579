"""Derive a harder data set from one that has train.csv, labels-all.csv, query.csv and gallery.csv.

    python benchmarks/splits.py tracks SOURCE OUT    # each crop becomes a track of jittered copies
    python benchmarks/splits.py rare SOURCE OUT      # few people cross cameras

`tracks` keeps the label sheets. `rare` writes labels-rare.csv: half the crops of half the people
who still cross.
"""

import argparse
import csv
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from PIL import Image, ImageEnhance
from shared.harness import read_manifest

FRAMES = 10
JITTER = 0.04  # of a side, for each edge of the box; and of the brightness
CROSSING = 0.15


def write(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def frame_name(file: str, frame: int) -> str:
    return f"train/{Path(file).stem}-{frame}.jpg"


def write_frames(source: Path, out: Path, file: str) -> None:
    rng, image = random.Random(file), Image.open(source / file).convert("RGB")
    width, height = image.size
    for frame in range(FRAMES):
        edges = zip((0, 0, width, height), image.size * 2, strict=True)
        box = [edge + side * rng.uniform(-JITTER, JITTER) for edge, side in edges]
        moved = image.transform(image.size, Image.Transform.EXTENT, box, Image.Resampling.BICUBIC)
        lit = ImageEnhance.Brightness(moved).enhance(1 + rng.uniform(-JITTER, JITTER))
        lit.save(out / frame_name(file, frame), quality=92)


def tracks(source: Path, out: Path) -> None:
    crops = read_manifest(source / "train.csv")
    (out / "train").mkdir()
    with ProcessPoolExecutor() as pool:
        files = [crop["file"] for crop in crops]
        list(pool.map(partial(write_frames, source, out), files, chunksize=100))
    for sheet in [source / "train.csv", *source.glob("labels-*.csv")]:
        rows = [
            row | {"file": frame_name(row["file"], frame), "track": row["file"]}
            for row in read_manifest(sheet)
            for frame in range(FRAMES)
        ]
        write(out / sheet.name, rows)


def rare(source: Path, out: Path) -> None:
    rng, crops = random.Random(0), read_manifest(source / "train.csv")
    who = {row["file"]: row["identity"] for row in read_manifest(source / "labels-all.csv")}
    people = sorted(set(who.values()))
    crossing = rng.sample(people, round(CROSSING * len(people)))
    views = Counter((who[crop["file"]], crop["camera"]) for crop in crops)
    busiest = dict(sorted(views, key=views.__getitem__))
    kept = [
        crop
        for crop in crops
        if who[crop["file"]] in crossing or busiest[who[crop["file"]]] == crop["camera"]
    ]
    labels = [{"file": crop["file"], "identity": who[crop["file"]]} for crop in kept]
    named = crossing[: len(crossing) // 2]
    (out / "train").symlink_to(source.resolve() / "train")
    write(out / "train.csv", kept)
    write(out / "labels-all.csv", labels)
    write(
        out / "labels-rare.csv",
        [r for r in labels if r["identity"] in named and rng.random() < 0.5],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", choices=["tracks", "rare"])
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True)
    for name in ("query", "gallery", "query.csv", "gallery.csv"):
        (arguments.out / name).symlink_to(arguments.source.resolve() / name)
    {"tracks": tracks, "rare": rare}[arguments.split](arguments.source, arguments.out)
