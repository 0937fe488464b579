"""Make a candidate release from an update's inputs, and judge it against the live one."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from spred_reid.catalog import questions, releases, suggestions
from spred_reid.catalog.releases import Release
from spred_reid.common.progress import Meter
from spred_reid.indexer import images
from spred_reid.indexer.arrays import Vectors
from spred_reid.indexer.embedder import Embedder
from spred_reid.service.evaluation import gates, query_changes
from spred_reid.service.evaluation.gates import Gate
from spred_reid.service.evaluation.holdout import SiteScores
from spred_reid.service.gallery.backfill import embed_crops
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts
from spred_reid.service.updates import anchors, fusion, precision, trainer_process
from spred_reid.service.updates.lease import Lease
from spred_reid.service.updates.selection import Inputs
from spred_reid.trainer.job import Workspace

_LATENCY_CROPS = 40


class Candidate:
    def __init__(
        self, installation: Installation, inputs: Inputs, lease: Lease, workspace: Workspace
    ) -> None:
        self._installation, self._inputs, self._lease = installation, inputs, lease
        self._settings, self._workspace = inputs.settings, workspace
        self._job = trainer_process.prepare(installation, inputs, workspace)
        live = inputs.live
        self._rival = artifacts.embedder(installation, live) if live else None

    def build(self) -> Release:
        """Learn, fuse, export and judge, and register the result whatever the verdict."""
        lease, workspace, inputs = self._lease, self._workspace, self._inputs
        trainer_process.run_stage("learn", workspace, report=lease.until(0.75), note=lease.note)
        rival_vectors = (
            self._embed_probes(self._rival, "the live release", 0.77) if self._rival else None
        )
        old_share = 0.0
        if inputs.teacher:
            old_share = self._choose_old_share(rival_vectors or {})
            lease.note(f"Fusion keeps {old_share:.0%} of release {inputs.teacher.id}'s weights.")
        trainer_process.run_stage(
            "export", workspace, str(old_share), report=lease.until(0.8), note=lease.note
        )

        chosen = precision.choose(self._installation, workspace, self._parity_files(), lease.note)
        embedder, parity = chosen.embedder, chosen.parity
        vectors = self._embed_probes(embedder, "the candidate", 0.83)
        evaluation_set = inputs.evaluation_set.among(vectors).without_aliases(
            vectors, rival_vectors or vectors
        )
        scores = evaluation_set.score(vectors)
        rival = None if rival_vectors is None else evaluation_set.score(rival_vectors)
        report = [
            parity,
            gates.improves(
                scores, rival, inputs.sites, evaluation_set, self._settings, inputs.trained_on
            ),
            self._remembers(scores, rival),
            self._latency(embedder),
            Gate(name="index", passed=None, detail="Not measured until it is about to go live."),
        ]
        calibration = evaluation_set.calibrate(vectors) if parity.passed else None
        results = evaluation_set.answer(vectors)
        moved = (
            query_changes.largest(evaluation_set.answer(rival_vectors), results)
            if rival_vectors
            else []
        )
        files, teacher = self._store(chosen.paths), inputs.teacher
        with self._installation.database.write() as connection:
            lease.confirm(connection)
            made = releases.add(
                connection,
                inputs.taken_ids,
                inputs.known,
                parent_id=inputs.live and inputs.live.id,
                teacher_id=teacher and teacher.id,
                tainted=bool(teacher and releases.get(connection, teacher.id).tainted),
                update_id=lease.update_id,
                verdict=gates.verdict(report, first=inputs.live is None),
                recipe=self._settings.recipe,
                backbone=inputs.backbone,
                origin=inputs.origin,
                training_seconds=float(workspace.seconds.read_text()),
                precision=embedder.precision,
                old_share=old_share,
                inputs_digest=inputs.digest,
                files=files,
                gates=[gate.model_dump() for gate in report],
                site_scores={
                    site: float(people.mean())
                    for site, people in scores.items()
                    if len(people) >= self._settings.gate_min_people
                },
                camera_scores=query_changes.by_camera(results),
                shifts=[shift.model_dump() for shift in moved],
                calibration=calibration and asdict(calibration),
            )
            anchors.store(connection, made.id, self._job, workspace)
            suggestions.replace(connection, made.id, json.loads(workspace.links.read_text()))
            questions.replace(connection, made.id, json.loads(workspace.questions.read_text()))
        return made

    def _store(self, graphs: dict[artifacts.Artifact, Path]) -> dict[str, dict[str, str]]:
        workspace = self._workspace
        paths: dict[artifacts.Artifact, Path] = {**graphs, "checkpoint": workspace.checkpoint}
        if workspace.danet.exists():
            paths["danet"] = workspace.danet
        return artifacts.store(self._installation, paths)

    def _embed_probes(self, embedder: Embedder, whose: str, until: float) -> dict[int, Vectors]:
        crop_ids = self._inputs.evaluation_set.crop_ids
        meter = Meter(self._lease.until(until), f"Testing {whose}", len(crop_ids))
        vectors = {}
        for crop_id, vector in embed_crops(self._installation, embedder, crop_ids):
            vectors[crop_id] = vector
            meter.advance(1)
        return vectors

    def _choose_old_share(self, rival_vectors: Mapping[int, Vectors]) -> float:
        if self._workspace.old_share.exists():
            return float(self._workspace.old_share.read_text())
        job, evaluation_set = self._job, self._inputs.evaluation_set.among(rival_vectors)
        if (
            sum(map(len, evaluation_set.score(rival_vectors).values()))
            < self._settings.gate_min_people
        ):
            return job.old_shares[0]
        trials = [
            dict(zip(job.evaluation_ids, vectors, strict=True))
            for vectors in np.load(self._workspace.evaluation_vectors)
        ]
        evaluation_set = evaluation_set.without_aliases(rival_vectors, *trials)
        rival = evaluation_set.score(rival_vectors)
        tried = dict(zip(job.old_shares, map(evaluation_set.score, trials), strict=True))
        for share, scores in tried.items():
            means = ", ".join(f"{site} {people.mean():.1f}" for site, people in scores.items())
            self._lease.note(f"Held-out mAP with {share:.0%} of the old weights: {means}.")
        return fusion.choose(
            tried, lambda scores: self._remembers(scores, rival).passed is not False
        )

    def _remembers(self, scores: SiteScores, rival: SiteScores | None) -> Gate:
        inputs = self._inputs
        return gates.remembers(scores, rival, inputs.sites, inputs.best_scores, self._settings)

    def _latency(self, embedder: Embedder) -> Gate:
        rival = self._rival
        if rival is None:
            return Gate(name="latency", passed=None, detail=gates.FIRST_RELEASE)
        alike = (rival.precision, rival.size) == (embedder.precision, embedder.size)
        if self._inputs.teacher is None or not alike:
            detail = "Not measured: the live release has other weights, precision or input size."
            return Gate(name="latency", passed=None, detail=detail)
        pictures = [images.decode(data) for data in self._parity_files()[:_LATENCY_CROPS]]
        return gates.latency(embedder, rival, pictures, self._settings)

    def _parity_files(self) -> list[bytes]:
        return [self._workspace.image(crop_id).read_bytes() for crop_id in self._job.parity_ids]
