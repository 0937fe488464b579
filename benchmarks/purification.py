"""What SPRED's pseudo-labels add to labels alone, and what purification does to their precision.

    python benchmarks/purification.py DATASET LABELS [--people N] [--iterations N] [--labels-alone]

It trains `spred` on DATASET's first people with its labels-LABELS.csv, in this process and holding
nobody out. It scores the pooled feature by Euclidean distance, as the paper does, on the next 100
training people, each crop querying the rest.
"""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from spred_reid.catalog.readers.datasets import Dataset
from spred_reid.indexer import metrics
from spred_reid.trainer.backbones import BACKBONES
from spred_reid.trainer.job import UNKNOWN, Job, Workspace
from spred_reid.trainer.network import Network
from spred_reid.trainer.pictures import Pictures
from spred_reid.trainer.spred import purification
from spred_reid.trainer.stages import Step

TESTED, SIZE = 100, (196, 98)


def main(folder: Path, labels: str, people: int, iterations: int, labels_alone: bool) -> None:
    crops, named = Dataset(folder).part("train"), Dataset(folder).labels(labels)
    truth = np.unique([crop.identity for crop in crops], return_inverse=True)[1]
    cameras = np.unique([crop.camera for crop in crops], return_inverse=True)[1]
    labelled = np.array([crop.file in named for crop in crops])
    rows = np.flatnonzero((truth < people) & (labelled | (not labels_alone))).tolist()
    purify = purification.purify

    def observed(taught: np.ndarray, candidates: np.ndarray, *clusters: np.ndarray) -> np.ndarray:
        kept = purify(taught, candidates, *clusters)
        person_of = np.unique(truth[rows][taught != UNKNOWN])
        for name, classes in (("candidates", candidates), ("kept", kept)):
            guessed = (taught == UNKNOWN) & (classes != UNKNOWN)
            right = person_of[classes[guessed]] == truth[rows][guessed]
            print(f"  {name}: {right.sum()} right of {len(right)}")
        return kept

    with tempfile.TemporaryDirectory() as name, patch.object(purification, "purify", observed):
        workspace = Workspace(Path(name))
        workspace.images.mkdir()
        for row in rows:
            workspace.image(row).symlink_to(folder.resolve() / crops[row].file)
        told = cameras[rows].tolist(), np.where(labelled, truth, UNKNOWN)[rows].tolist()
        options = {"effort": "quick", "iterations": iterations, "danet_iterations": 0}
        job = Job(rows, rows, *told, [False] * len(rows), "small", recipe="spred", **options)
        workspace.write_job(job)
        Step(workspace, lambda *_: None, print).learn()
        network = Network.load(BACKBONES["small"], workspace.learned)

    tested = np.flatnonzero((people <= truth) & (truth < people + TESTED))
    pictures = Pictures([[folder / crops[row].file] for row in tested], SIZE, torch.device("cpu"))
    pooled = pictures.embed(network.pool, lambda _: None).numpy()
    # The inner product of (q, 1) and (g, -|g|^2 / 2) ranks as Euclidean distance does.
    queries, gallery = (
        metrics.Sightings(np.c_[pooled, last], truth[tested], cameras[tested])
        for last in (np.ones(len(pooled)), -np.square(pooled).sum(axis=1) / 2)
    )
    print(f"mAP {metrics.score(queries, gallery).average_precision.mean():.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("labels")
    parser.add_argument("--people", type=int, default=150)
    parser.add_argument("--iterations", type=int, default=180)
    parser.add_argument("--labels-alone", action="store_true")
    main(*vars(parser.parse_args()).values())
