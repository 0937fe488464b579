"""How precise R2D-style links are, beside linking each cluster to its nearest in another camera.

    python benchmarks/relations.py DATASET LABELS CHECKPOINT

CHECKPOINT is a release trained with `quick`; the labels are DATASET's labels-LABELS.csv. A
link is right when the two crops that an annotator would be shown are one person. Those that join
two clusters are counted apart, as they are the ones that training could gain from.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from spred_reid.formats.datasets import Dataset
from spred_reid.trainer.active_learning.suggestions import Groups
from spred_reid.trainer.data.dataset import TrackDataset
from spred_reid.trainer.job import UNKNOWN, Job
from spred_reid.trainer.models.backbones import BACKBONES
from spred_reid.trainer.models.network import Network
from spred_reid.trainer.pseudo_labels import assignment
from spred_reid.trainer.pseudo_labels.constraints import Constraints

SCALE = 7 / 9  # as `quick` serves


def main(folder: Path, labels: str, checkpoint: Path, backbone: str) -> None:
    dataset, device = Dataset(folder), torch.device("cuda" if torch.cuda.is_available() else "cpu")
    crops, labelled = dataset.part("train"), dataset.labels(labels)
    truth = np.unique([crop.identity for crop in crops], return_inverse=True)[1]
    rows = list(range(len(crops)))
    job = Job(
        crop_ids=rows,
        track_ids=rows,
        camera_ids=np.unique([crop.camera for crop in crops], return_inverse=True)[1].tolist(),
        person_ids=np.where([crop.file in labelled for crop in crops], truth, UNKNOWN).tolist(),
        held_out=[False] * len(crops),
        backbone=backbone,
    )
    constraints = Constraints.of(job)
    network = Network.load(BACKBONES[backbone], checkpoint).to(device)
    files, size = [[folder / crop.file] for crop in crops], network.backbone.size(SCALE)
    features = TrackDataset(files, size, device).embed(network, lambda _: 0)
    classes = assignment.from_clusters(features, constraints, constraints.labels, passes=2)
    clusters = np.where(constraints.labels == UNKNOWN, classes, UNKNOWN)
    groups = Groups.of(features, clusters, constraints.labels, constraints.camera_ids)

    def show(name: str, pairs: np.ndarray) -> None:
        right, joins = np.equal(*truth[pairs].T), np.not_equal(*classes[pairs].T)
        print(
            f"{name:44}{right.sum():5} of {len(pairs):4}{right[joins].sum():8} of {joins.sum():4}"
        )

    other_camera = groups.camera_ids[:, None] != groups.camera_ids
    nearest = (groups.means @ groups.means.T).masked_fill(~other_camera, -1).argmax(dim=1).tolist()
    pairs = np.unique(np.sort(list(enumerate(nearest))), axis=0)
    print(f"{len(nearest)} groups{'right':>40}{'right joins':>18}")
    show("R2D-style links", groups.links()[0])
    show("Their start, before any reward", groups.links(steps=0)[0])
    show("Nearest in another camera", groups.exemplars[pairs])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("labels")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--backbone", choices=BACKBONES, default="small")
    main(*vars(parser.parse_args()).values())
