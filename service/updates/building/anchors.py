"""Carry anchors, some people's mean features, between the trainer's files and the catalogue."""

import numpy as np
from safetensors.numpy import load_file, save_file
from sqlalchemy import Connection

from spred_reid.catalog import releases
from spred_reid.trainer.job import UNKNOWN, Job, Workspace


def store(connection: Connection, release_id: int, job: Job, workspace: Workspace) -> None:
    found = load_file(workspace.anchors)
    owners = zip(job.crop_ids, found["owners"].tolist(), strict=True)
    vectors = [pair.astype("<f4").tobytes() for pair in found["anchors"]]
    releases.add_anchors(connection, release_id, vectors, {i: n for i, n in owners if n != UNKNOWN})


def provide(connection: Connection, release_id: int, workspace: Workspace) -> None:
    """Those that erasure and retention have left, which may be none."""
    stored = b"".join(releases.anchors_of(connection, release_id))
    save_file({"anchors": np.frombuffer(stored, "<f4")}, workspace.parent_anchors)
