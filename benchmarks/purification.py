"""What SPRED's pseudo-labels add to labels alone, and what purification does to their precision.

    python benchmarks/purification.py DATASET LABELS [--iterations N] [--labels-alone]

It trains `spred` on DATASET with its labels-LABELS.csv, in this process and holding nobody out. It
scores the pooled feature on the set's queries and gallery, by Euclidean distance as the paper does.
"""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from spred_reid.formats.datasets import Dataset
from spred_reid.formats.records import Entry
from spred_reid.indexer import metrics
from spred_reid.trainer.data.dataset import TrackDataset
from spred_reid.trainer.engine.stages import Step
from spred_reid.trainer.job import UNKNOWN, Job, Workspace
from spred_reid.trainer.methods.spred import purification
from spred_reid.trainer.models.backbones import BACKBONES
from spred_reid.trainer.models.network import Network

SCALE = 7 / 9  # as `quick` serves


def main(folder: Path, labels: str, iterations: int, labels_alone: bool, backbone: str) -> None:
    crops, named = Dataset(folder).part("train"), Dataset(folder).labels(labels)
    truth, cameras = numbered(crops)
    labelled = np.array([crop.file in named for crop in crops])
    rows = np.flatnonzero(labelled | (not labels_alone)).tolist()
    purify = purification.purify

    def observed(taught: np.ndarray, candidates: np.ndarray, *clusters: np.ndarray) -> np.ndarray:
        kept = purify(taught, candidates, *clusters)
        person_of = np.unique(truth[rows][taught != UNKNOWN])
        for name, classes in (("candidates", candidates), ("kept", kept)):
            guessed = (taught == UNKNOWN) & (classes != UNKNOWN)
            right = person_of[classes[guessed]] == truth[rows][guessed]
            print(f"  {name}: {right.sum()} right of {len(right)}", flush=True)
        return kept

    with tempfile.TemporaryDirectory() as name, patch.object(purification, "purify", observed):
        workspace = Workspace(Path(name))
        workspace.images.mkdir()
        for row in rows:
            workspace.image(row).symlink_to(folder.resolve() / crops[row].file)
        told = cameras[rows].tolist(), np.where(labelled, truth, UNKNOWN)[rows].tolist()
        options = {"effort": "quick", "iterations": iterations, "danet_iterations": 0}
        job = Job(rows, rows, *told, [False] * len(rows), backbone, recipe="spred", **options)
        workspace.write_job(job)
        Step(workspace, lambda *_: None, print).learn()
        network = Network.load(BACKBONES[backbone], workspace.learned)

    print(f"mAP {score(network, Dataset(folder)):.1f}")


def score(network: Network, dataset: Dataset) -> float:
    queries = dataset.part("query")
    crops = queries + dataset.part("gallery")
    files = [[dataset.folder / crop.file] for crop in crops]
    pictures = TrackDataset(files, network.backbone.size(SCALE), torch.device("cpu"))
    pooled = pictures.embed(network.pool, lambda _: None).numpy()
    asks = np.arange(len(crops)) < len(queries)
    # The inner product of (q, 1) and (g, -|g|^2 / 2) ranks as Euclidean distance does.
    vectors = np.c_[pooled, np.where(asks, 1, -np.square(pooled).sum(axis=1) / 2)]
    seen = metrics.LabelledEmbeddings(vectors.astype(np.float32), *numbered(crops))
    return metrics.score(seen[asks], seen[~asks]).average_precision.mean()


def numbered(crops: list[Entry]) -> tuple[np.ndarray, np.ndarray]:
    """Who and which camera each shows."""
    people, cameras = zip(*((crop.identity, crop.camera) for crop in crops), strict=True)
    return np.unique(people, return_inverse=True)[1], np.unique(cameras, return_inverse=True)[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("labels")
    parser.add_argument("--iterations", type=int, default=700)
    parser.add_argument("--labels-alone", action="store_true")
    parser.add_argument("--backbone", choices=BACKBONES, default="small")
    main(*vars(parser.parse_args()).values())
