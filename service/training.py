"""Lay out a job for the trainer, and run its stages in a child process."""

import signal
import subprocess
import sys
from collections.abc import Callable

import numpy as np

from spred_reid.catalog.database import chunks
from spred_reid.catalog.errors import ReidError
from spred_reid.service import artifacts
from spred_reid.service.browse import crop_images
from spred_reid.service.fusion import OLD_SHARES
from spred_reid.service.holdout import is_held_out
from spred_reid.service.inputs import Inputs
from spred_reid.service.installation import Installation
from spred_reid.service.progress import Report
from spred_reid.trainer.job import UNKNOWN, DeclinedError, Event, Job, Stage, Workspace

_PARITY_CROPS = 64


def prepare(installation: Installation, inputs: Inputs, workspace: Workspace) -> Job:
    settings = inputs.settings
    # Held-out crops from earlier nights come along, to keep their people's new clusters out too.
    markers = [e for e in inputs.probes.held_out().examples if e.site in inputs.sites]
    examples = {example.crop_id: example for example in [*inputs.examples, *markers]}
    probe_ids = inputs.probes.crop_ids if inputs.teacher else []

    workspace.images.mkdir(parents=True)
    present = set()
    for chunk in chunks(sorted({*examples, *probe_ids}), 256):
        for crop_id, data in crop_images(installation, chunk).items():
            workspace.image(crop_id).write_bytes(data)
            present.add(crop_id)
    if teacher := inputs.teacher:
        workspace.parent_checkpoint.write_bytes(artifacts.load(installation, teacher, "checkpoint"))
        workspace.parent_anchors.write_bytes(artifacts.load(installation, teacher, "anchors"))

    rows = [example for crop_id, example in examples.items() if crop_id in present]
    crop_ids = [row.crop_id for row in rows]
    job = Job(
        crop_ids=crop_ids,
        camera_ids=[row.camera_id for row in rows],
        person_ids=[row.person_id or UNKNOWN for row in rows],
        held_out=[is_held_out(row) for row in rows],
        probe_ids=[crop_id for crop_id in probe_ids if crop_id in present],
        parity_ids=np.random.default_rng(0).permutation(crop_ids)[:_PARITY_CROPS].tolist(),
        old_shares=OLD_SHARES,
        backbone=settings.backbone,
        device=settings.device,
        effort=settings.effort,
        iterations=settings.iterations,
        learning_rate=settings.learning_rate,
        seed=settings.seed,
    )
    workspace.write_job(job)
    return job


def run_stage(
    stage: Stage, workspace: Workspace, *arguments: str, report: Report, note: Callable[[str], None]
) -> None:
    """A crash or an out-of-memory kill in the child surfaces as an error here, and nothing more."""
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
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as child,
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
        raise ReidError("The trainer was killed, likely for memory. Lower SPRED_MAX_PENDING_CROPS.")
    if child.returncode:
        raise ReidError(f"The trainer crashed. It ended with:\n{log.read_text()[-2000:]}")
