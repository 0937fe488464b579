"""The stages of a step. Between the last two, the caller chooses how much old network to keep."""

import json
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from spred_reid.common.errors import DeclinedError
from spred_reid.common.progress import Meter, Report
from spred_reid.indexer.arrays import Ids
from spred_reid.trainer import hardware, weights
from spred_reid.trainer.active_learning import questions
from spred_reid.trainer.active_learning.suggestions import Groups
from spred_reid.trainer.classes import class_means, members, renumber
from spred_reid.trainer.data.dataset import TrackDataset
from spred_reid.trainer.engine.fusion import Sample, choose_sample
from spred_reid.trainer.engine.loop import Trainer
from spred_reid.trainer.engine.plan import SAMPLE, TRIAL_SAMPLE, Plan
from spred_reid.trainer.job import UNKNOWN, Workspace
from spred_reid.trainer.methods.base import PseudoLabels, Teacher, TrainingContext
from spred_reid.trainer.methods.spred.danet import DANet
from spred_reid.trainer.models.export import export
from spred_reid.trainer.models.network import Network, save
from spred_reid.trainer.pseudo_labels.constraints import Constraints

_LEAST_TRAINING = 0.1  # of the iterations, under which a deadline is not worth meeting


class Step:
    def __init__(self, workspace: Workspace, report: Report, note: Callable[[str], None]) -> None:
        self._workspace, self._report, self._note = workspace, report, note
        self._job = workspace.read_job()
        hardware.keep_to_cpu_quota()
        self._device = torch.device(self._job.device)
        self._constraints = Constraints.of(self._job)
        self._plan = Plan(self._job, self._constraints, self._device)
        self._rng = np.random.default_rng(self._job.seed)
        torch.manual_seed(self._job.seed)

    def estimate(self) -> None:
        """Work out how long the update would take. This reads no image and no weights."""
        self._note(self._describe())
        self._workspace.seconds.write_text(str(self._plan.seconds(self._plan.measure_pace())))

    def learn(self) -> None:
        """Train, then prepare the choice of fusion. What a killed run finished is not repeated."""
        workspace = self._workspace
        # Made first, so that missing weights do not wait for the end of training to be named.
        danet = self._new_danet() if self._plan.danet_iterations else None
        if not workspace.learned.exists():
            self._train()
        if danet and not workspace.danet.exists():
            self._learn_style(danet)
        if self._teacher and self._job.evaluation_ids and not workspace.old_share.exists():
            self._try_shares()

    @torch.no_grad()
    def export(self, old_share: float) -> None:
        """Fuse, and write the checkpoint, the anchors, the graph and the vectors to check it by."""
        network, sample = self._load(self._workspace.learned), self._sample(SAMPLE)
        meter = Meter(self._report, "Fitting the projection", len(sample.dataset))
        pooled, classes = sample.complete(network, self._teacher, old_share, meter), sample.classes
        owners = sample.owners
        if self._plan.recipe.published:
            owners = self._constraints.labels[self._constraints.track_of]
            rows = np.flatnonzero(owners != UNKNOWN)
            meter = Meter(self._report, "Taking the anchors", len(rows))
            labelled = self._crops([self._job.crop_ids[row] for row in rows])
            pooled, classes = labelled.embed(network.pool, meter.advance), owners[rows]
        means = [class_means(features, classes) for features in (network.finish(pooled), pooled)]
        anchors = {"anchors": torch.stack(means, dim=1), "owners": torch.as_tensor(owners)}
        save_file(anchors, self._workspace.anchors)
        save(network, self._workspace.checkpoint)

        self._report("Exporting", 0, 1)
        # On the CPU, in float32, to be a fair reference.
        network, parity = network.cpu(), self._crops(self._job.parity_ids)
        pixels = parity.read(range(len(parity)))
        reference = network.projection(torch.cat([network(part) for part in pixels.split(16)]))
        np.save(self._workspace.parity_vectors, reference.numpy())
        export(network, self._plan.size, self._workspace.graph)
        self._report("Exporting", 1, 1)

    def _describe(self) -> str:
        job, plan = self._job, self._plan
        precision = "bf16" if hardware.has_bf16(self._device) else "float32"
        return (
            f"Recipe {job.recipe} on {job.backbone}, on {self._device.type} in {precision}: effort "
            f"{plan.effort}, {plan.iterations} iterations of {plan.schedule.batch_size}, "
            f"seed {job.seed}."
        )

    def _train(self) -> None:
        job, plan, workspace = self._job, self._plan, self._workspace
        self._note(self._describe())
        pace = self._check_deadline(job.deadline) if job.deadline else None
        rounds = plan.schedule.rounds
        work = plan.opening_work + plan.labelling_work(rounds) + plan.training_work(rounds)
        context = TrainingContext(
            network=self._starting_network(),
            teacher=self._teacher if plan.distils else None,
            replay=self._crops(job.replay_ids) if plan.replayed else None,
            dataset=self._tracks,
            constraints=self._constraints,
            frames_per_track=plan.frames_per_track,
            scale=plan.schedule.scale,
            cold=rounds[0].refreshes_pseudo_labels and not (job.follows or job.checkpoint),
            meter=Meter(self._report, "Learning", work),
        )
        started = time.monotonic()
        method = plan.recipe.method(context)
        trainer = Trainer(
            method, plan, job.learning_rate, job.seed, pace, self._note, self._suggest
        )
        classes = trainer.run(workspace.savepoint)
        # The projection is fitted on these, and a track that was cut shows two people.
        classes = renumber(np.where(self._tracks.cut, UNKNOWN, classes))
        np.save(workspace.assignment, classes[self._constraints.track_of])
        workspace.seconds.write_text(str(seconds := time.monotonic() - started))
        self._note(f"Labelling and training took {seconds:.0f} s.")
        if self._teacher and (old_share := method.old_share()) is not None:
            workspace.old_share.write_text(str(old_share))
        save(context.network, workspace.learned)

    def _check_deadline(self, deadline: float) -> float:
        pace = self._plan.measure_pace()
        least, left = self._plan.seconds(pace, _LEAST_TRAINING), deadline - time.time()
        if least > left and not self._workspace.savepoint.exists():
            raise DeclinedError(
                f"The deadline leaves {max(left, 0) / 60:.1f} minutes, and even a short update "
                f"needs about {least / 60:.1f}. Allow more time, or take fewer crops."
            )
        return pace

    def _starting_network(self) -> Network:
        job = self._job
        if self._teacher:
            return self._load(self._workspace.parent_checkpoint)
        if job.checkpoint:
            return self._load(Path(job.checkpoint))
        if self._plan.backbone.pretrained:
            return self._load(weights.locate(job.backbone, job.weights_folder))
        return Network(self._plan.backbone).to(self._device)

    def _suggest(self, pseudo_labels: PseudoLabels) -> None:
        constraints, links = self._constraints, []
        if groups := Groups.of(
            pseudo_labels.features,
            pseudo_labels.clusters,
            constraints.labels,
            constraints.camera_ids,
        ):
            pairs, strengths = groups.links()
            links = sorted(zip(strengths, *pairs.T.tolist(), strict=True), reverse=True)
        asks = questions.choose(
            pseudo_labels.features,
            pseudo_labels.classes,
            constraints.camera_ids,
            [(a, b) for _, a, b in links],
            np.random.default_rng(self._job.seed),
        )
        middle = [self._job.crop_ids[rows[len(rows) // 2]] for rows in self._track_rows]
        found = {
            self._workspace.links: [[middle[a], middle[b], strength] for strength, a, b in links],
            self._workspace.questions: [[middle[a], middle[b], kind] for a, b, kind in asks],
        }
        for path, rows in found.items():
            path.write_text(json.dumps(rows))

    def _new_danet(self) -> DANet:
        pretrained = self._plan.backbone.pretrained
        return DANet(weights.locate("danet", self._job.weights_folder) if pretrained else None)

    def _learn_style(self, danet: DANet) -> None:
        plan = self._plan
        shape = plan.danet_iterations, plan.schedule.batch_size
        meter = Meter(self._report, "Learning the cameras' colours", plan.danet_iterations)
        danet.to(self._device).learn(self._tracks, shape, self._rng, meter)
        save(danet, self._workspace.danet)

    @torch.no_grad()
    def _try_shares(self) -> None:
        """Embed the evaluation crops under each share of the old network."""
        evaluation_set, shares = self._crops(self._job.evaluation_ids), self._job.old_shares
        learned, sample = self._load(self._workspace.learned), self._sample(TRIAL_SAMPLE)
        work = len(shares) * (len(sample.dataset) + len(evaluation_set))
        meter = Meter(self._report, "Trying fusion weights", work)
        vectors = []
        for share in shares:
            network = deepcopy(learned)
            sample.complete(network, self._teacher, share, meter)
            pooled = evaluation_set.embed(network.pool, meter.advance)
            vectors.append(network.projection(network.finish(pooled)))
        np.save(self._workspace.evaluation_vectors, torch.stack(vectors).cpu().numpy())

    @cached_property
    def _teacher(self) -> Teacher | None:
        workspace = self._workspace
        if not self._job.follows:
            return None
        style_transfer = None
        if workspace.parent_danet.exists():
            danet = DANet()
            danet.load_state_dict(load_file(workspace.parent_danet))
            style_transfer = danet.to(self._device).paint
        anchors = load_file(workspace.parent_anchors, str(self._device))
        network = self._load(workspace.parent_checkpoint)
        network.neck.requires_grad_(False)  # Replayed crops pass through it with gradients.
        finished, pooled = anchors["anchors"].view(-1, 2, network.encoder.width).unbind(dim=1)
        return Teacher(network, finished, pooled, style_transfer)

    @cached_property
    def _track_rows(self) -> list[Ids]:
        return members(self._constraints.track_of)

    @cached_property
    def _tracks(self) -> TrackDataset:
        files = [self._workspace.image(crop_id) for crop_id in self._job.crop_ids]
        tracks = [[files[row] for row in rows] for rows in self._track_rows]
        return TrackDataset(tracks, self._plan.size, self._device)

    def _crops(self, crop_ids: Sequence[int]) -> TrackDataset:
        files = [[self._workspace.image(crop_id)] for crop_id in crop_ids]
        return TrackDataset(files, self._plan.size, self._device)

    def _sample(self, size: int) -> Sample:
        assignment = np.load(self._workspace.assignment)
        rows, classes = choose_sample(assignment, np.array(self._job.camera_ids), size, self._rng)
        numbers = np.full(assignment.max() + 2, UNKNOWN)  # the last is for UNKNOWN itself
        numbers[assignment[rows]] = classes
        dataset = self._crops([self._job.crop_ids[row] for row in rows])
        return Sample(dataset, classes, numbers[assignment])

    def _load(self, path: Path) -> Network:
        return Network.load(self._plan.backbone, path).to(self._device)
