"""Batches of a few people, each seen through as many cameras as possible."""

from collections.abc import Iterator

import numpy as np

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.job import UNKNOWN

CROPS_PER_PERSON = 4


def members(classes: Ids) -> list[Ids]:
    """The rows of each class, in class order, leaving out UNKNOWN."""
    rows = np.flatnonzero(classes != UNKNOWN)
    rows = rows[np.argsort(classes[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(classes[rows])) + 1) if len(rows) else []


def across_cameras(rows: Ids, camera_ids: Ids, rng: np.random.Generator) -> Ids:
    """The rows shuffled, with one from every camera before a second from any."""
    rows = rng.permutation(rows)
    turn = np.zeros(len(rows))
    for same_camera in members(camera_ids[rows]):
        turn[same_camera] = np.arange(len(same_camera))
    return rows[np.argsort(turn, kind="stable")]


def batches(classes: Ids, camera_ids: Ids, size: int, rng: np.random.Generator) -> Iterator[Ids]:
    """Rows for endless batches, which shrink when there are too few people to fill one."""
    people = members(classes)
    per_batch = min(size // CROPS_PER_PERSON, len(people))
    while True:
        order = rng.permutation(len(people))
        for start in range(0, len(people) - per_batch + 1, per_batch):
            yield np.concatenate(
                [
                    np.resize(across_cameras(people[person], camera_ids, rng), CROPS_PER_PERSON)
                    for person in order[start : start + per_batch]
                ]
            )
