"""The two stages of a step. Between them the caller chooses how much of the old network to keep."""

from collections.abc import Callable, Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from spred_reid.indexer.arrays import Ids, Vectors
from spred_reid.trainer import hardware, labelling, sampler
from spred_reid.trainer.backbones import BACKBONES
from spred_reid.trainer.export import export
from spred_reid.trainer.job import Meter, Report, Workspace
from spred_reid.trainer.loop import Past, Trainer
from spred_reid.trainer.network import Network
from spred_reid.trainer.pictures import Pictures
from spred_reid.trainer.schedule import SCHEDULES

_SUMMARY_CROPS = 3000
_SUMMARY_CROPS_PER_PERSON = 6


class Step:
    def __init__(self, workspace: Workspace, report: Report, note: Callable[[str], None]) -> None:
        self._workspace, self._report, self._note = workspace, report, note
        self._job = workspace.read_job()
        self._backbone = BACKBONES[self._job.backbone]
        self._device = hardware.choose_device(self._job.device)
        self._rng = np.random.default_rng(self._job.seed)
        torch.manual_seed(self._job.seed)
        self._past = None
        if workspace.parent_checkpoint.exists():
            self._past = Past(
                Network(self._backbone, workspace.parent_checkpoint).to(self._device),
                torch.from_numpy(np.load(workspace.parent_anchors)).to(self._device),
            )

    def learn(self) -> None:
        """Train, then embed the probes under each share of the old network."""
        job, past = self._job, self._past
        effort = job.effort or ("full" if self._device.type == "cuda" else "quick")
        schedule = SCHEDULES[effort]
        iterations = job.iterations or schedule.iterations_for(len(job.crop_ids))
        precision = "bf16" if hardware.has_bf16(self._device) else "float32"
        self._note(
            f"Training {job.backbone} on {self._device.type} in {precision}: effort {effort}, "
            f"{iterations} iterations of {schedule.batch_size}, seed {job.seed}."
        )
        network = deepcopy(past.network) if past else Network(self._backbone).to(self._device)
        classes = Trainer(
            network=network,
            pictures=self._pictures(job.crop_ids),
            crops=labelling.Crops(*map(np.array, (job.camera_ids, job.person_ids, job.held_out))),
            past=past,
            schedule=schedule,
            iterations=iterations,
            learning_rate=job.learning_rate or self._backbone.learning_rate,
            rng=self._rng,
            report=self._report,
            note=self._note,
        ).run()
        np.save(self._workspace.assignment, classes)
        self._summarise(network, classes, old_share=0)
        network.save(self._workspace.learned)
        if past and job.probe_ids:
            probes = self._pictures(job.probe_ids)
            meter = Meter(self._report, "Trying fusion weights", len(probes) * len(job.old_shares))
            vectors = [
                self._vectors(deepcopy(network).fuse(past.network, share), probes, meter)
                for share in job.old_shares
            ]
            np.save(self._workspace.probe_vectors, np.stack(vectors))

    def export(self, old_share: float) -> None:
        """Fuse, and write the checkpoint, the anchors, the graph and the vectors to check it by."""
        network = Network(self._backbone, self._workspace.learned).to(self._device)
        if self._past:
            network.fuse(self._past.network, old_share)
            network.projection = self._past.network.projection
            self._summarise(network, np.load(self._workspace.assignment), old_share)
        network.save(self._workspace.checkpoint)
        self._report("Exporting", 0, 1)
        with torch.no_grad():  # in float32, to be a fair reference
            pixels = self._pictures(self._job.parity_ids)[np.arange(len(self._job.parity_ids))]
            reference = network.projection(torch.cat([network(part) for part in pixels.split(16)]))
        np.save(self._workspace.parity_vectors, reference.cpu().numpy())
        export(network, self._backbone.size, self._workspace.graph)
        self._report("Exporting", 1, 1)

    @torch.no_grad()
    def _summarise(self, network: Network, classes: Ids, old_share: float) -> None:
        """Fit the projection and store the anchors, from a few varied crops of each person."""
        people = sampler.members(classes)
        each = int(np.clip(_SUMMARY_CROPS // len(people), 2, _SUMMARY_CROPS_PER_PERSON))
        camera_ids = np.array(self._job.camera_ids)
        rows = np.concatenate(
            [sampler.across_cameras(person, camera_ids, self._rng)[:each] for person in people]
        )
        pictures = self._pictures([self._job.crop_ids[row] for row in rows])
        task = "Fitting the fused projection" if old_share else "Fitting the projection"
        pooled = pictures.pool(network, Meter(self._report, task, len(rows)))
        if not old_share:
            network.set_statistics(pooled)
        features = network.finish(pooled)
        network.projection.fit(features, classes[rows], keep=old_share)
        np.save(self._workspace.anchors, labelling.class_means(features, classes[rows]).cpu())

    @torch.no_grad()
    def _vectors(self, network: Network, probes: Pictures, meter: Meter) -> Vectors:
        vectors: Tensor = network.projection(network.finish(probes.pool(network, meter)))
        return vectors.cpu().numpy()

    def _pictures(self, crop_ids: Sequence[int]) -> Pictures:
        files = [self._workspace.image(crop_id) for crop_id in crop_ids]
        return Pictures(files, self._backbone.size, self._device)
