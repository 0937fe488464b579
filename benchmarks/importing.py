"""Time `ingest` and `labels import` at two sizes, beside merely reading and decoding the crops.

    python benchmarks/importing.py TRAIN.csv

The manifest's images are listed again and again, each time as another moment of a track.
"""

import argparse
import os
import tempfile
import time
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice
from pathlib import Path

from PIL import Image
from shared.harness import SPRED, read_manifest, seconds

START = datetime(2027, 1, 1, tzinfo=UTC)
SIZES = 10_000, 100_000


def run(home: Path, *arguments: str | Path) -> tuple[float, float]:
    """A command's seconds, and its peak memory in MB."""
    start, quiet = time.perf_counter(), [(os.POSIX_SPAWN_DUP2, 2, 1)]
    environment = os.environ | {"SPRED_HOME": str(home)}
    pid = os.posix_spawn(SPRED, [SPRED, *arguments], environment, file_actions=quiet)
    _, status, usage = os.wait4(pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def measure(manifest: Path, count: int, folder: Path) -> None:
    rows, paths = islice(cycle(read_manifest(manifest)), count), []
    with (folder / "crops.csv").open("w") as crops, (folder / "labels.csv").open("w") as labels:
        crops.write("file,camera,captured_at,track\n")
        labels.write("file,identity\n")
        for number, row in enumerate(rows):
            paths.append(folder / f"{number}.jpg")
            paths[-1].hardlink_to(manifest.parent / row["file"])
            time = (START + timedelta(seconds=number)).isoformat()
            crops.write(
                f"{number}.jpg,{number // 10 % 40},{time},{number // 10 if number % 2 else ''}\n"
            )
            labels.write(f"{number}.jpg,p{number // 10}\n")

    def decode() -> None:
        for path in paths:
            Image.open(path).load()

    home = folder / "home"
    run(home, "batches", "list")
    before, (ingesting, memory) = seconds(decode), run(home, "ingest", folder / "crops.csv")
    decoding = (before + seconds(decode)) / 2
    labelling, labelling_memory = run(home, "labels", "import", folder / "labels.csv")
    print(
        f"{count} crops: decoding {decoding:.1f} s; ingest {ingesting:.1f} s, "
        f"{decoding / ingesting:.2f} of its speed, in {memory:.0f} MB; "
        f"labels {labelling:.1f} s, in {labelling_memory:.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    given = parser.parse_args().manifest
    for size in SIZES:
        with tempfile.TemporaryDirectory(dir=given.parent.parent) as scratch:
            measure(given, size, Path(scratch))
