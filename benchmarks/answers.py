"""Answer questions from the true identities, to measure what the queue's choice is worth.

    python benchmarks/answers.py queue 500 market500/labels-all.csv
    python benchmarks/answers.py random 1000 market500/labels-all.csv

Run it on a copy of an installation after its label-free first update; then update and evaluate.
A random question pairs a random crop with its nearest in another camera, under the live release.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from shared.harness import read_manifest
from sqlalchemy import delete

from spred_reid.catalog import questions, releases, tables
from spred_reid.service.crops import browse
from spred_reid.service.gallery.backfill import embed_crops
from spred_reid.service.installation import Installation
from spred_reid.service.labels import queue
from spred_reid.service.settings import Settings
from spred_reid.service.storage import artifacts


def pose_random(installation: Installation, seed: int) -> None:
    crops = browse.list_crops(installation, batch=None, after=0, limit=10**6).crops
    ids, cameras = [crop.crop_id for crop in crops], np.array([crop.camera for crop in crops])
    with installation.database.read() as connection:
        live = releases.live(connection)
    found = dict(embed_crops(installation, artifacts.embedder(installation, live), ids))
    vectors = np.stack([found[crop_id] for crop_id in ids])
    asks = [
        (
            ids[row],
            ids[np.where(cameras == cameras[row], -2, vectors @ vectors[row]).argmax()],
            "random",
        )
        for row in np.random.default_rng(seed).permutation(len(ids))
    ]
    with installation.database.write() as connection:
        connection.execute(delete(tables.questions))
        questions.replace(connection, live.id, asks)


def main(source: str, count: int, truth: Path, seed: int) -> None:
    installation, given = Installation(Settings()).used_by("simulated"), Counter()
    who = {row["file"]: row["identity"] for row in read_manifest(truth)}
    if source == "random":
        pose_random(installation, seed)
    for _ in range(count):
        (asked,) = queue.queue(installation, 1).questions
        first, second = (who[side.crop.file] for side in asked.sides)
        answer = "same" if first == second else "different"
        queue.answer(installation, asked.id, answer)
        with installation.database.read() as connection:
            given[questions.get(connection, asked.id).kind, answer] += 1
    for (kind, answer), number in sorted(given.items()):
        print(f"{kind:7} {answer:10} {number}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["queue", "random"])
    parser.add_argument("count", type=int)
    parser.add_argument("truth", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    main(*vars(parser.parse_args()).values())
