"""Build a candidate release from an update's inputs: train, export, judge and store it."""

import json
from dataclasses import dataclass

import numpy as np

from spred_reid.catalog import comparisons, questions, releases, suggestions
from spred_reid.catalog.releases import Release
from spred_reid.service.evaluation import gates
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts
from spred_reid.service.updates.building import anchors, precision, trainer_process
from spred_reid.service.updates.building.judge import Judge, Judgement
from spred_reid.service.updates.building.precision import Graphs
from spred_reid.service.updates.inputs.selection import Inputs
from spred_reid.service.updates.lease import Lease
from spred_reid.trainer.job import Workspace


@dataclass(frozen=True)
class Trained:
    old_share: float
    """The share of the teacher's weights that fusion keeps."""
    seconds: float


class Candidate:
    def __init__(
        self, installation: Installation, inputs: Inputs, lease: Lease, workspace: Workspace
    ) -> None:
        self._installation, self._inputs = installation, inputs
        self._lease, self._workspace = lease, workspace
        self._job = trainer_process.prepare(installation, inputs, workspace)

    def build(self) -> Release:
        """The release is stored whatever the gates say."""
        # The judge loads the live release, so a damaged one is named before any training.
        judge = Judge(self._installation, self._inputs, self._lease.until(0.83, start=0.75))
        trained = self._train(judge)
        graphs = self._export(trained)
        judgement = judge.judge(graphs, self._parity_files())
        return self._store(trained, graphs, judgement)

    def _train(self, judge: Judge) -> Trained:
        lease, workspace, job = self._lease, self._workspace, self._job
        trainer_process.run_stage("learn", workspace, report=lease.until(0.75), note=lease.note)
        seconds = float(workspace.seconds.read_text())
        if (teacher := self._inputs.teacher) is None:
            return Trained(0, seconds)
        old_share = job.old_shares[0]
        if workspace.old_share.exists():  # The recipe sets its own.
            old_share = float(workspace.old_share.read_text())
        elif job.evaluation_ids:
            tried = zip(job.old_shares, np.load(workspace.evaluation_vectors), strict=True)
            old_share = judge.choose_old_share(
                {share: dict(zip(job.evaluation_ids, rows, strict=True)) for share, rows in tried}
            )
        lease.note(f"Fusion keeps {old_share:.0%} of release {teacher.id}'s weights.")
        return Trained(old_share, seconds)

    def _export(self, trained: Trained) -> Graphs:
        lease, workspace = self._lease, self._workspace
        trainer_process.run_stage(
            "export", workspace, str(trained.old_share), report=lease.until(0.8), note=lease.note
        )
        return precision.choose(self._installation, workspace, self._parity_files(), lease.note)

    def _store(self, trained: Trained, graphs: Graphs, judgement: Judgement) -> Release:
        inputs, workspace, teacher = self._inputs, self._workspace, self._inputs.teacher
        travel = workspace.folder / "travel.safetensors"
        travel.write_bytes(judgement.travel.to_bytes())
        paths = dict(graphs.paths)
        paths["checkpoint"], paths["travel"] = workspace.checkpoint, travel
        if workspace.danet.exists():
            paths["danet"] = workspace.danet
        files = artifacts.store(self._installation, paths)
        deciding = [
            (query, first, "decide") for query, *firsts in judgement.comparisons for first in firsts
        ]
        with self._installation.database.write() as connection:
            self._lease.confirm(connection)
            made = releases.add(
                connection,
                inputs.taken_ids,
                inputs.known,
                parent_id=inputs.live and inputs.live.id,
                teacher_id=teacher and teacher.id,
                tainted=bool(teacher and releases.get(connection, teacher.id).tainted),
                update_id=self._lease.update_id,
                verdict=gates.verdict(judgement.gates, first=inputs.live is None),
                recipe=inputs.settings.recipe,
                backbone=inputs.backbone,
                origin=inputs.origin,
                training_seconds=trained.seconds,
                precision=graphs.embedder.precision,
                old_share=trained.old_share,
                inputs_digest=inputs.digest,
                files=files,
                gates=[gate.model_dump() for gate in judgement.gates],
                site_scores=judgement.site_scores,
                camera_scores=judgement.camera_scores,
                camera_checks={i: c.model_dump() for i, c in judgement.camera_checks.items()},
                shifts=[change.model_dump() for change in judgement.query_changes],
                calibration=judgement.calibration or None,
            )
            releases.reserve(connection, made.id, inputs.reserved_ids)
            anchors.store(connection, made.id, self._job, workspace)
            comparisons.add(connection, made.id, judgement.comparisons)
            suggestions.replace(connection, made.id, json.loads(workspace.links.read_text()))
            teaching = json.loads(workspace.questions.read_text())
            questions.replace(connection, made.id, [*deciding, *teaching])
        return made

    def _parity_files(self) -> list[bytes]:
        return [self._workspace.image(crop_id).read_bytes() for crop_id in self._job.parity_ids]
