"""Write a synthetic data set: crops with their manifests, and a few labels."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from spred_reid.app.demo.drawing import Camera, Person, photograph
from spred_reid.formats.sheets.sheets import write_sheet

CAMERAS = ("entrance", "hall", "stairs", "car-park")
_START = datetime(2027, 1, 4, 8, tzinfo=UTC)
_LABELS = 2
_COLUMNS = ("file", "camera", "captured_at", "track", "identity")


def write_dataset(
    folder: Path,
    *,
    people: int = 200,
    test_people: int = 40,
    seed: int = 0,
    sightings: int = 6,
    tracked: bool = False,
    day: int = 0,
) -> Path:
    """Write train.csv, labels.csv, gallery.csv and query.csv, and return one query's image.

    A person comes each minute, and takes ten seconds from one camera to the next. If `tracked`,
    each sighting is a track of one or two crops. A training person has two labels, from different
    cameras. The people of the query and gallery sets are others, and another seed gives others.
    """
    rng = np.random.default_rng(seed)
    cameras = [Camera.random(np.random.default_rng(number)) for number in range(len(CAMERAS))]
    sheets: dict[str, list[tuple[object, ...]]] = {
        name: [] for name in ("train", "labels", "gallery", "query")
    }
    (folder / "crops").mkdir(parents=True)
    for number in range(people + test_people):
        person, identity = Person.random(rng), f"synthetic-{seed}-{number:03d}"
        for step, seen_by in enumerate(np.resize(rng.permutation(len(CAMERAS)), sightings)):
            for frame in range(2 if tracked and step == 1 else 1):
                file = f"crops/{rng.bytes(5).hex()}.jpg"
                photograph(person, cameras[seen_by], rng).save(folder / file, quality=90)
                time = _START + timedelta(days=day, minutes=number, seconds=10 * step + frame)
                row = file, CAMERAS[seen_by], time, f"{number}-{step}" if tracked else None
                if number >= people:
                    sheets["gallery" if step else "query"].append((*row, identity))
                else:
                    sheets["train"].append(row)
            if number < people and step < _LABELS:
                sheets["labels"].append((file, identity))
    headers = {"train": _COLUMNS[:-1], "labels": ("file", "identity")}
    for name, rows in sheets.items():
        text = "".join(write_sheet(headers.get(name, _COLUMNS), rows))
        (folder / f"{name}.csv").write_bytes(text.encode())
    return folder / str(sheets["query"][0][0])
