"""Simulated sites, whose people walk past a row of cameras. They have vectors, not pictures."""

from dataclasses import dataclass

import numpy as np

from spred_reid.catalog.examples import Example
from spred_reid.indexer.arrays import unit
from spred_reid.indexer.travel import TrackTimes
from support import unit_rows

_PASSED = 4  # cameras, by each person


@dataclass(frozen=True)
class Site:
    person: np.ndarray
    times: TrackTimes

    def vectors(self, spread=1.0, seed=0):
        """What a model makes of each track. One with more spread is worse."""
        looks = unit_rows(np.random.default_rng(99), self.person.max() + 1, 64)[self.person]
        return unit(looks + spread * unit_rows(np.random.default_rng(seed), len(looks), 64))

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
