"""Simulated sites, whose people walk past a row of cameras. They have vectors, not pictures."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from spred_reid.catalog import embeddings, tables
from spred_reid.catalog.database import read_head
from spred_reid.catalog.examples import Example
from spred_reid.formats.records import Entry, Source
from spred_reid.indexer.arrays import unit
from spred_reid.indexer.index import Rows
from spred_reid.indexer.travel import TrackTimes
from spred_reid.service.gallery import profiling
from spred_reid.service.ingest.batch_writer import Defaults
from spred_reid.service.ingest.ingest import ingest
from support import column, noise, unit_rows

_PASSED = 4  # cameras, by each person
_TO_2026 = 7.9e8  # seconds


@dataclass(frozen=True)
class Site:
    person: np.ndarray
    times: TrackTimes

    def vectors(self, spread=1.0, seed=0):
        """What a model makes of each track. One with more spread is worse."""
        looks = unit_rows(np.random.default_rng(99), self.person.max() + 1, 64)[self.person]
        return unit(looks + spread * unit_rows(np.random.default_rng(seed), len(looks), 64))

    def crops(self, spread=1.1, frames=2, width=64, seed=0):
        """Give each track some frames, with what its camera adds. Their ids are their rows."""
        rng, track = np.random.default_rng(seed), np.arange(len(self.person)).repeat(frames)
        fixed, cameras = np.random.default_rng(99), self.times.camera_ids[track] + 1
        added = unit_rows(fixed, 200, width)[cameras]
        looks = unit_rows(fixed, self.person.max() + 1, width)[self.person[track]]
        views = unit_rows(rng, len(self.person), width)[track]
        vectors = looks + 0.7 * added + spread * views + 0.5 * unit_rows(rng, len(track), width)
        times = self.times.starts[track] + np.arange(len(track)) % frames
        ids = np.arange(len(track))
        return Rows(ids, unit(vectors).astype(np.float16), cameras, times, track + 1)

    def tracks(self):
        """Each of one crop, whose id is its row plus one."""
        seen = zip(self.times.camera_ids.tolist(), self.times.starts.tolist(), strict=True)
        return [
            [Example(crop_id, "site", camera, None, None, None, False, captured_at=time)]
            for crop_id, (camera, time) in enumerate(seen, start=1)
        ]


def walks(people=300, cameras=4, hours=4, offsets=None, jump=None, seed=0):
    """`offsets` are cameras' clock errors. `jump` is one that a camera gains halfway through."""
    rng = np.random.default_rng(seed)
    camera = rng.integers(cameras - _PASSED + 1, size=(people, 1)) + np.arange(_PASSED)
    steps = rng.uniform(20, 90, cameras)[camera] + rng.normal(0, 5, camera.shape)
    time = 1e9 + np.sort(rng.uniform(0, hours * 3600, people))[:, None] + steps.cumsum(axis=1)
    if jump:
        time += jump[1] * ((camera == jump[0]) & (time > np.median(time)))
    for number, offset in (offsets or {}).items():
        time += offset * (camera == number)
    times = TrackTimes(camera.ravel(), time.ravel(), time.ravel() + 4)
    return Site(np.arange(people).repeat(_PASSED), times)


PLAZA = walks(people=80, hours=3, offsets={3: 3000})


def put_walks(installation, site, name):
    """Store a site's crops as PERSON/CAMERA/FRAME.png, and give them its vectors.

    The pictures are noise, so only a search by `crop_id` finds anyone.
    """
    rows, entries = site.crops(spread=0.6, width=256), []
    for row, key, camera in zip(rows.crop_ids, rows.track_keys, rows.camera_ids, strict=True):
        time = datetime.fromtimestamp(rows.times[row] + _TO_2026, UTC).isoformat()
        file, data = f"{site.person[key - 1]}/{camera}/{row % 2}.png", noise(int(row))
        entries.append(Entry(file, lambda _, data=data: data, f"gate-{camera}", time, str(key)))
    stored = ingest(installation, Source.of(entries), Defaults(batch=name, site=name, use="search"))
    vectors = dict(zip(stored.crop_ids, rows.vectors, strict=True))
    with installation.database.write() as connection:
        embeddings.add(connection, read_head(connection).release_id, vectors)
    profiling.catch_up(installation)


def crop_id(installation, file):
    return column(installation, tables.crops.c.id, tables.crops.c.file == file)[0]
