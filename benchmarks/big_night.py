"""Time one labelling of a night of crops, and report the peak memory. Run it once for each size.

    python benchmarks/big_night.py DATASET CROPS [--scale 0.67] [--first]

The crops are DATASET's training images, repeated as needed, each as a track of its own. `small`
starts from its pretrained weights. A low `--scale` makes embedding, which is linear, nearly free,
and leaves memory as it is. `--first` times a first update with no labels, the heaviest labelling.
"""

import argparse
import resource
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from shared.harness import read_manifest

from spred_reid.common.progress import Meter
from spred_reid.trainer import weights
from spred_reid.trainer.data.dataset import TrackDataset
from spred_reid.trainer.engine.plan import Plan
from spred_reid.trainer.job import UNKNOWN, Job
from spred_reid.trainer.methods.base import TrainingContext
from spred_reid.trainer.methods.open_set import OpenSet
from spred_reid.trainer.models.backbones import BACKBONES
from spred_reid.trainer.models.network import Network
from spred_reid.trainer.pseudo_labels.constraints import Constraints


def main(dataset: Path, crops: int, scale: float, first: bool, backbone: str) -> None:
    chosen, rows = list(islice(cycle(read_manifest(dataset / "train.csv")), crops)), [*range(crops)]
    cameras = np.unique([crop["camera"] for crop in chosen], return_inverse=True)[1].tolist()
    job = Job(rows, rows, cameras, [UNKNOWN] * crops, [False] * crops, backbone)
    constraints = Constraints.of(job)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    plan = Plan(job, constraints, device)
    if plan.backbone.pretrained:
        network = Network.load(plan.backbone, weights.locate(backbone, None)).to(device)
    else:
        network = Network(plan.backbone).to(device)

    started, marks = time.monotonic(), []
    pictures = TrackDataset([[dataset / crop["file"]] for crop in chosen], plan.size, device)
    loaded = time.monotonic()
    meter = Meter(lambda *_: marks.append(time.monotonic()), "", 1)
    context = TrainingContext(
        network, None, None, pictures, constraints, 1, plan.schedule.scale, first, meter
    )
    round_ = replace(plan.schedule.rounds[0], labelling_scale=scale, number=0 if first else 1)
    OpenSet(context).make_pseudo_labels(round_, constraints.labels)
    print(
        f"{crops} crops: loading {loaded - started:.1f} s, embedding {marks[-1] - loaded:.1f} s, "
        f"clustering {time.monotonic() - marks[-1]:.1f} s; "
        f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("crops", type=int)
    parser.add_argument("--scale", type=float, default=6 / 9)
    parser.add_argument("--first", action="store_true")
    parser.add_argument("--backbone", choices=BACKBONES, default="small")
    main(*vars(parser.parse_args()).values())
