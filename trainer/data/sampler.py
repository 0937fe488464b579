"""Batches of a few people who look alike, each seen through as many cameras as possible."""

from collections.abc import Iterator

import numpy as np

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.classes import members

CROPS_PER_PERSON = 4
_SIZE_POWER = 0.6  # between drawing every person and every track equally often


def across_cameras(rows: Ids, camera_ids: Ids, rng: np.random.Generator) -> Ids:
    """The rows shuffled, with one from every camera before a second from any."""
    rows = rng.permutation(rows)
    turn = np.zeros(len(rows))
    for same_camera in members(camera_ids[rows]):
        turn[same_camera] = np.arange(len(same_camera))
    return rows[np.argsort(turn, kind="stable")]


def batches(
    classes: Ids, camera_ids: Ids, lookalikes: Ids, size: int, rng: np.random.Generator
) -> Iterator[Ids]:
    """Rows for endless batches, which shrink when there are too few people to fill one.

    Each person drawn brings one of their (C, K) `lookalikes`, as the rest teach little.
    """
    people = members(classes)
    turns = [_turns(rows, camera_ids, rng) for rows in people]
    per_batch = min(size // CROPS_PER_PERSON, len(people))
    weights = np.array([len(rows) for rows in people]) ** _SIZE_POWER
    batch: dict[int, None] = {}
    while True:
        draws = (weights / weights.mean() + rng.random(len(people))).astype(int)
        for drawn in rng.permutation(np.arange(len(people)).repeat(draws)).tolist():
            batch |= dict.fromkeys([drawn, rng.choice(lookalikes[drawn])])
            if len(batch) >= per_batch:
                yield np.concatenate([next(turns[person]) for person in list(batch)[:per_batch]])
                batch = {}


def _turns(rows: Ids, camera_ids: Ids, rng: np.random.Generator) -> Iterator[Ids]:
    """A person's rows, a few at a time, going through them before any comes again."""
    count = max(1, len(rows) // CROPS_PER_PERSON)
    while True:
        yield from np.resize(across_cameras(rows, camera_ids, rng), (count, CROPS_PER_PERSON))
