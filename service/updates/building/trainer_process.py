"""Lay out a job for the trainer, and run its stages in a child process."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from importlib.util import find_spec
from itertools import batched
from pathlib import Path

import numpy as np

from spred_reid.catalog import crops, examples
from spred_reid.common.errors import DeclinedError, ReidError, TrainerKilledError, TrainingError
from spred_reid.common.progress import Report
from spred_reid.common.times import now
from spred_reid.service import deadline
from spred_reid.service.device import uses_gpu
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts
from spred_reid.service.storage.image_store import crop_images
from spred_reid.service.updates.building import anchors, fusion
from spred_reid.service.updates.inputs.selection import Inputs
from spred_reid.trainer.job import UNKNOWN, Event, Job, Stage, Workspace

_PARITY_CROPS = 64
# Let glibc reuse the memory of one step's activations for the next, rather than fault it in anew.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**31)}


def describe(
    installation: Installation, inputs: Inputs, deleted: Collection[int] = frozenset()
) -> Job:
    settings = inputs.settings
    # Held-out crops from earlier nights come along, to keep their people's new clusters out too.
    markers = [e for e in inputs.evaluation_set.held_out().examples if e.site in inputs.sites]
    rows = [e for e in dict.fromkeys([*inputs.examples, *markers]) if e.crop_id not in deleted]
    crop_ids, tracks = [row.crop_id for row in rows], {row.track_key for row in rows}
    pairs = [pair for pair in inputs.pairs if {pair.first, pair.second} <= tracks]
    unnamed = {row.person_id for row in rows if row.person_id and row.automatic}
    end = (
        deadline.resolve(settings.deadline, now(), settings.timezone) if settings.deadline else None
    )
    with installation.database.read() as connection:
        gallery_crops = crops.counts(connection)["searchable"]
        sites = examples.site_count(connection)
    return Job(
        crop_ids=crop_ids,
        track_ids=[row.track_key for row in rows],
        camera_ids=[row.camera_id for row in rows],
        person_ids=[row.person_id or UNKNOWN for row in rows],
        held_out=[row.held_out for row in rows],
        times=[row.captured_at for row in rows],
        replay_ids=[crop_id for crop_id in inputs.replay_ids if crop_id not in deleted],
        same_tracks=[[pair.first, pair.second] for pair in pairs if pair.same],
        different_tracks=[[pair.first, pair.second] for pair in pairs if not pair.same],
        earlier_tracks=sorted(tracks - {row.track_key for row in inputs.tracks}),
        unnamed_ids=sorted(unnamed) if settings.recipe == "open" else [],
        evaluation_ids=[
            crop_id for crop_id in inputs.evaluation_set.crop_ids if crop_id not in deleted
        ],
        parity_ids=np.random.default_rng(0).permutation(crop_ids)[:_PARITY_CROPS].tolist(),
        old_shares=fusion.shares_to_try(len(inputs.other_sites)),
        recipe=settings.recipe,
        backbone=inputs.backbone,
        follows=inputs.teacher is not None,
        other_sites=sites > len(inputs.sites),
        weights_folder=str(settings.weights_dir) if settings.weights_dir else None,
        checkpoint=str(settings.checkpoint) if settings.checkpoint else None,
        deadline=end.timestamp() if end else None,
        gallery_crops=gallery_crops,
        gate_crops=sum(
            2 * len(stretch.judged_crops) + len(stretch.surveyed) * (site in inputs.sites)
            for site, stretch in inputs.stretches.items()
        ),
        device="cuda" if uses_gpu(settings, "torch") else "cpu",
        effort=settings.effort,
        iterations=settings.iterations,
        learning_rate=settings.learning_rate,
        danet_iterations=settings.danet_iterations,
        seed=settings.seed,
    )


def prepare(installation: Installation, inputs: Inputs, workspace: Workspace) -> Job:
    """Fill the workspace. The job is written last, so a workspace that has one is complete."""
    job = describe(installation, inputs)
    if not workspace.job.exists():
        workspace.images.mkdir(parents=True, exist_ok=True)
        deleted = {*job.crop_ids, *job.evaluation_ids, *job.replay_ids}
        for chunk in batched(sorted(deleted), 256):
            for crop_id, data in crop_images(installation, chunk).items():
                workspace.image(crop_id).write_bytes(data)
                deleted.remove(crop_id)
        if deleted:
            job = replace(describe(installation, inputs, deleted), deadline=job.deadline)
        parent_files: dict[artifacts.Artifact, Path] = {
            "checkpoint": workspace.parent_checkpoint,
            "danet": workspace.parent_danet,
        }
        for name, path in parent_files.items():
            if inputs.teacher and name in inputs.teacher.files:
                path.write_bytes(artifacts.load(installation, inputs.teacher, name))
        if inputs.teacher:
            with installation.database.read() as connection:
                anchors.provide(connection, inputs.teacher.id, workspace)
    workspace.write_job(job)
    return job


def run_stage(
    stage: Stage, workspace: Workspace, *arguments: str, report: Report, note: Callable[[str], None]
) -> None:
    """A crash or an out-of-memory kill in the child surfaces as an error here, and nothing more."""
    if not find_spec("torch"):
        raise TrainingError(
            "This is the small server install, which cannot train. Set SPRED_USE_WORKER=true and "
            "run `spred-reid worker` from the full install."
        )
    command = [
        sys.executable,
        "-P",
        "-m",
        "spred_reid.trainer",
        stage,
        str(workspace.folder),
        *arguments,
    ]
    log = workspace.folder / "stderr.log"
    with (
        log.open("w") as stderr,
        subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            env=_KEEP_FREED_MEMORY | dict(os.environ),
        ) as child,
    ):
        try:
            for event in map(Event.parse, child.stdout or ()):
                match event.kind:
                    case "progress":
                        report(event.text, event.done, event.total)
                    case "note":
                        note(event.text)
                    case "declined":
                        raise DeclinedError(event.text)
                    case "failed":
                        raise ReidError(event.text)
        except BaseException:
            child.kill()
            raise
    if child.returncode == -signal.SIGKILL:
        raise TrainerKilledError
    if child.returncode:
        raise ReidError(f"The trainer crashed. It ended with:\n{log.read_text()[-2000:]}")
