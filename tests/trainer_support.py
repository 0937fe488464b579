"""Jobs for the trainer, run in this process."""

import shutil

from safetensors.torch import load_file

from spred_reid.common.progress import quiet
from spred_reid.trainer.engine.stages import Step
from spred_reid.trainer.job import UNKNOWN, Job, Workspace
from support import rows_of


def job_for(crops, **overrides):
    """With no labels, and as if from one camera."""
    rows = list(range(crops))
    job = {"camera_ids": [1] * crops, "person_ids": [UNKNOWN] * crops, "held_out": [False] * crops}
    job |= {"backbone": "tiny", "iterations": 4, "device": "cpu"}
    return Job(rows, **{"track_ids": rows} | job | overrides)


def learn(folder, street, crops=60, note=print, **overrides):
    """Train on the first crops of the street."""
    workspace = Workspace(folder)
    workspace.images.mkdir(parents=True, exist_ok=True)
    for crop_id, row in enumerate(rows_of(street / "train.csv")[:crops]):
        shutil.copy(street / row["file"], workspace.image(crop_id))
    workspace.write_job(job_for(crops, **overrides))
    Step(workspace, quiet, note).learn()
    return load_file(workspace.learned)["encoder.model.blocks.0.mlp.fc1.weight"]


def two_labels_each(people):
    return [label for person in range(people) for label in [person] * 2 + [UNKNOWN] * 4]
