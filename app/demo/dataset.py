"""Write a synthetic data set: crops with their manifests, and a few labels."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from spred_reid.app.demo.drawing import Camera, Person, photograph
from spred_reid.formats.sheets.sheets import write_sheet

CAMERAS = ("entrance", "hall", "stairs", "car-park")
_START = datetime(2027, 1, 4, 8, tzinfo=UTC)
_SIGHTINGS = 6
_LABELS = 2


def write_dataset(folder: Path, *, people: int = 200, test_people: int = 40, seed: int = 0) -> Path:
    """Write train.csv, labels.csv, gallery.csv and query.csv, and return one query's image.

    Each person is seen six times. A training person has two labels, from different cameras; the
    people of the query and gallery sets are others. Another seed gives other people.
    """
    rng = np.random.default_rng(seed)
    cameras = [Camera.random(np.random.default_rng(number)) for number in range(len(CAMERAS))]
    sheets: dict[str, list[tuple[object, ...]]] = {
        name: [] for name in ("train", "labels", "gallery", "query")
    }
    (folder / "crops").mkdir(parents=True)
    for number in range(people + test_people):
        person, identity = Person.random(rng), f"synthetic-{seed}-{number:03d}"
        for sighting, seen_by in enumerate(np.resize(rng.permutation(len(CAMERAS)), _SIGHTINGS)):
            file = f"crops/{rng.bytes(5).hex()}.jpg"
            photograph(person, cameras[seen_by], rng).save(folder / file, quality=90)
            row = (
                file,
                CAMERAS[seen_by],
                _START + timedelta(minutes=number, seconds=10 * sighting),
            )
            if number >= people:
                sheets["gallery" if sighting else "query"].append((*row, identity))
                continue
            sheets["train"].append(row)
            if sighting < _LABELS:
                sheets["labels"].append((file, identity))
    for name, rows in sheets.items():
        header = ("file", "camera", "captured_at", "identity")[: 3 if name == "train" else 4]
        text = "".join(write_sheet(("file", "identity") if name == "labels" else header, rows))
        (folder / f"{name}.csv").write_bytes(text.encode())
    return folder / str(sheets["query"][0][0])
