"""Score a checkpoint in torch float32 by brute force: what serving may lose against.

python benchmarks/unserved.py QUERY.csv GALLERY.csv release.safetensors
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from shared.harness import read_manifest

from spred_reid.indexer import metrics
from spred_reid.trainer.data.dataset import TrackDataset
from spred_reid.trainer.models.backbones import BACKBONES
from spred_reid.trainer.models.network import Network


@torch.no_grad()
def main(query: Path, gallery: Path, checkpoint: Path, scale: float, backbone: str) -> None:
    rows = [row | {"from": path} for path in (query, gallery) for row in read_manifest(path)]
    network = Network.load(BACKBONES[backbone], checkpoint)
    files = [[row["from"].parent / row["file"]] for row in rows]
    pictures = TrackDataset(files, network.backbone.size(scale), torch.device("cpu"))
    features = pictures.embed(network, lambda _: None)
    people, cameras = (
        np.unique([row[key] for row in rows], return_inverse=True)[1]
        for key in ("identity", "camera")
    )
    asks = np.array([row["from"] == query for row in rows])
    for name, vectors in {"whole": features, "projected": network.projection(features)}.items():
        sightings = metrics.LabelledEmbeddings(vectors.numpy(), people, cameras)
        scores = metrics.score(sightings[asks], sightings[~asks])
        print(f"{name}, {vectors.shape[1]} values: mAP {scores.average_precision.mean():.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("queries", "gallery", "checkpoint"):
        parser.add_argument(name, type=Path)
    parser.add_argument(
        "--scale", type=float, default=7 / 9, help="As `quick` serves; `full` is 1."
    )
    parser.add_argument("--backbone", choices=BACKBONES, default="small")
    main(*vars(parser.parse_args()).values())
