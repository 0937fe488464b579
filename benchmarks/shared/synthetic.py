"""Large galleries of synthetic vectors, spread like those of the installation in SPRED_HOME."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import batched, islice, pairwise
from pathlib import Path

import numpy as np
from sqlalchemy import func, insert, literal, select

from spred_reid.catalog import batches, embeddings, pairs, questions, releases, statements, tables
from spred_reid.catalog.cameras import find_or_add
from spred_reid.catalog.database import read_head
from spred_reid.catalog.labels import Why
from spred_reid.indexer.arrays import unit
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings

CAMERAS, CROPS_PER_PERSON = 50, 20
START, MONTH = datetime.now(UTC) - timedelta(days=30), timedelta(days=30)
_OWN = 0.6  # the share of a crop's variance that is its person's, and so their crops' usual cosine


@contextmanager
def copied_home() -> Iterator[Installation]:
    with tempfile.TemporaryDirectory(prefix="spred-benchmark-") as folder:
        installation = Installation(
            Settings(home=shutil.copytree(Settings().home, Path(folder, "home")))
        )
        yield installation
        installation.close()


class Crowd:
    """People, whose crops scatter round them with the covariance of the live gallery."""

    def __init__(self, installation: Installation, crops: int) -> None:
        with installation.database.read() as connection:
            change, release_id, _ = read_head(connection)
            blocks = embeddings.added_between(connection, release_id, 0, change)
            real = np.concatenate([block.vectors for block in islice(blocks, 10)])
        self._root = np.linalg.cholesky(np.cov(real.T) + 1e-6 * np.eye(real.shape[1])).T
        self._rng = np.random.default_rng(0)
        self._people = self.strangers(crops // CROPS_PER_PERSON + 1)

    def strangers(self, count: int) -> np.ndarray:
        noise = self._rng.standard_normal((count, len(self._root)), np.float32)
        return unit(noise @ self._root.astype(np.float32))

    def sightings(self, count: int) -> np.ndarray:
        people = self._people[self._rng.integers(len(self._people), size=count)]
        return unit(_OWN**0.5 * people + (1 - _OWN) ** 0.5 * self.strangers(count))


def grow(installation: Installation, crops: int) -> None:
    """Add a month of searchable crops, 10,000 to a batch, which have rows but no images.

    Each batch has 100 people of four crops, 300 answers about them, and 100 open questions.
    """
    crowd, release_id = Crowd(installation, crops), installation.database.head().release_id
    for day, numbers in enumerate(batched(range(crops), 10_000)):
        with installation.database.write() as connection:
            batch = batches.find_or_add(connection, f"synthetic-{day}", "synthetic", "both")
            cameras = [find_or_add(connection, batch.site_id, f"c{n}") for n in range(CAMERAS)]
            packs = [installation.blobs.new_key("crops") for _ in range(5)]
            first = connection.scalar(select(func.max(tables.crops.c.id))) + 1
            rows = [
                {
                    "id": first + place,
                    "crop_id": first + place,
                    "release_id": release_id,
                    "change": 1,
                    "start": 0,
                    "size": 1,
                    "batch_id": batch.id,
                    "camera_id": cameras[n % CAMERAS],
                    "captured_at": START + MONTH * n / crops,
                    "vector": vector.tobytes(),
                }
                | dict.fromkeys(["file", "base"], f"{n}.jpg")
                | {"blob": packs[place // 2000]}
                | dict.fromkeys(["digest", "fingerprint"], n.to_bytes(32))
                for place, (n, vector) in enumerate(
                    zip(numbers, crowd.sightings(len(numbers)).astype("<f2"), strict=True)
                )
            ]
            for table in (tables.crops, tables.filenames, tables.embeddings):
                connection.execute(insert(table), rows)
            embeddings.mark_complete(connection, release_id, rows[-1]["id"])
            ids = [row["id"] for row in rows[:600]]
            named = [(crop_id, f"p{(crop_id - first) // 4}-{day}") for crop_id in ids[:400]]
            statements.label(connection, named, Why("synthetic"))
            same = [(a, b, True) for (a, one), (b, other) in pairwise(named) if one == other]
            pairs.append(connection, same, Why("synthetic"))
            asks = [(crop_id, crop_id + 1, "random") for crop_id in ids[400::2]]
            questions.replace(connection, release_id, asks)


def add_twin(installation: Installation) -> int:
    """A child of the live release with its files and vectors, to swap to without embedding."""
    with installation.database.write() as connection:
        live = releases.live(connection)
        values = {k: v for k, v in vars(live).items() if k != "id"} | {"parent_id": live.id}
        twin = releases.add(connection, [], releases.Known(0, 0), **values)
        stored = tables.embeddings.c
        copies = select(literal(twin.id), stored.crop_id, stored.change, stored.vector)
        columns = ["release_id", "crop_id", "change", "vector"]
        connection.execute(
            insert(tables.embeddings).from_select(columns, copies.filter_by(release_id=live.id))
        )
    return twin.id
