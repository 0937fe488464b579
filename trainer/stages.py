"""The two stages of a step. Between them the caller chooses how much of the old network to keep."""

from collections.abc import Callable, Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer import hardware, labelling, sampler
from spred_reid.trainer.backbones import BACKBONES
from spred_reid.trainer.export import export
from spred_reid.trainer.job import Meter, Report, Workspace
from spred_reid.trainer.loop import Past, Trainer
from spred_reid.trainer.network import Network
from spred_reid.trainer.pictures import Pictures
from spred_reid.trainer.schedule import SCHEDULES

_SAMPLE = 3000  # crops that the projection and the anchors are taken from
_TRIAL_SAMPLE = 800  # the same, for each share that is only being tried
_SAMPLE_PER_PERSON = (4, 6)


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
        network.save(self._workspace.learned)
        if past and job.probe_ids:
            self._try_shares(network, classes)

    def export(self, old_share: float) -> None:
        """Fuse, and write the checkpoint, the anchors, the graph and the vectors to check it by."""
        network = Network(self._backbone, self._workspace.learned).to(self._device)
        pictures, classes = self._sample(np.load(self._workspace.assignment), _SAMPLE)
        meter = Meter(self._report, "Fitting the projection", len(pictures))
        anchors = self._complete(network, old_share, pictures, classes, meter)
        np.save(self._workspace.anchors, anchors.cpu().numpy())
        network.save(self._workspace.checkpoint)

        self._report("Exporting", 0, 1)
        with torch.no_grad():  # in float32, to be a fair reference
            pixels = self._pictures(self._job.parity_ids)[np.arange(len(self._job.parity_ids))]
            reference = network.projection(torch.cat([network(part) for part in pixels.split(16)]))
        np.save(self._workspace.parity_vectors, reference.cpu().numpy())
        export(network, self._backbone.size, self._workspace.graph)
        self._report("Exporting", 1, 1)

    @torch.no_grad()
    def _try_shares(self, learned: Network, assignment: Ids) -> None:
        probes, shares = self._pictures(self._job.probe_ids), self._job.old_shares
        pictures, classes = self._sample(assignment, _TRIAL_SAMPLE)
        work = len(shares) * (len(pictures) + len(probes))
        meter = Meter(self._report, "Trying fusion weights", work)
        vectors = []
        for share in shares:
            network = deepcopy(learned)
            self._complete(network, share, pictures, classes, meter)
            vectors.append(network.projection(network.finish(probes.pool(network, meter))))
        np.save(self._workspace.probe_vectors, torch.stack(vectors).cpu().numpy())

    @torch.no_grad()
    def _complete(
        self, network: Network, old_share: float, pictures: Pictures, classes: Ids, meter: Meter
    ) -> Tensor:
        """Fuse a learned network in place and fit its projection. Returns the class means.

        The projection's moments are still the old network's, as training never touches them.
        """
        if self._past:
            network.fuse(self._past.network, old_share)
        pooled = pictures.pool(network, meter)
        if not self._past:
            network.set_statistics(pooled)
        features = network.finish(pooled)
        network.projection.fit(features, classes, keep=old_share)
        return labelling.class_means(features, classes)

    def _sample(self, classes: Ids, size: int) -> tuple[Pictures, Ids]:
        """About `size` crops, several varied ones of each of some people, and their classes."""
        people = sampler.members(classes)
        each = int(np.clip(size // len(people), *_SAMPLE_PER_PERSON))
        camera_ids = np.array(self._job.camera_ids)
        chosen = [
            sampler.across_cameras(people[person], camera_ids, self._rng)[:each]
            for person in self._rng.permutation(len(people))[: size // each]
        ]
        pictures = self._pictures([self._job.crop_ids[row] for row in np.concatenate(chosen)])
        return pictures, np.arange(len(chosen)).repeat([len(rows) for rows in chosen])

    def _pictures(self, crop_ids: Sequence[int]) -> Pictures:
        files = [self._workspace.image(crop_id) for crop_id in crop_ids]
        return Pictures(files, self._backbone.size, self._device)
