"""What a job will do, how much work that is, and how much of it fits before a deadline."""

import time
from collections.abc import Sequence

import numpy as np
import torch

from spred_reid.trainer.data.dataset import FRAMES_PER_TRACK
from spred_reid.trainer.hardware import fast_precision, pass_size
from spred_reid.trainer.job import UNKNOWN, Job
from spred_reid.trainer.methods.open_set import REPLAY_SHARE
from spred_reid.trainer.methods.recipes import RECIPES
from spred_reid.trainer.methods.schedule import PATTERNS, USUAL_CROPS, Round
from spred_reid.trainer.methods.spred.schedule import DANET_ITERATIONS, paper_schedule
from spred_reid.trainer.models.backbones import BACKBONES
from spred_reid.trainer.models.network import Network
from spred_reid.trainer.pseudo_labels.constraints import Constraints

SAMPLE = 3000
"""Crops that the projection and the anchors are taken from."""
TRIAL_SAMPLE = 800
"""The same, for each share of the old network that is only being tried."""
_MIN_PEOPLE_FOR_WARM_UP = 8
_BACKWARD = 2.4  # forward passes
_DANET_CROP = 0.1  # one crop's training step, in a full-size pass of `small`
_EXPORT_SECONDS = 45
_FASTEST_CROP = 1 / 1000  # seconds to read and decode one, however fast the network


class Plan:
    """Work is counted in forward passes over one crop at the backbone's full size."""

    def __init__(self, job: Job, constraints: Constraints, device: torch.device) -> None:
        self.backbone, self.recipe = BACKBONES[job.backbone], RECIPES[job.recipe]
        self.effort = job.effort or ("full" if device.type == "cuda" else "quick")
        self._job, self._device, self._lengths = job, device, constraints.lengths
        self.distils = job.follows and (job.other_sites or self.recipe.published)
        """Whether training runs the old network too, so as not to forget what that knows."""
        self.replayed = REPLAY_SHARE if self.distils and job.replay_ids else 0
        # A track's further frames are worth embedding only while a night is smaller than usual.
        self.frames_per_track = int(np.clip(USUAL_CROPS // len(constraints), 1, FRAMES_PER_TRACK))
        frames, labelled = (
            constraints.lengths.clip(max=self.frames_per_track),
            constraints.labels != UNKNOWN,
        )
        self._tracks = {"all": len(constraints), "labelled": int(labelled.sum())}
        self._frames = {"all": int(frames.sum()), "labelled": int(frames[labelled].sum())}

        as_published = self.recipe.published and job.backbone == "resnet50"
        if as_published and self.effort == "full" and not job.iterations:
            self.schedule = paper_schedule(first_step=not job.follows)
            danet_iterations = DANET_ITERATIONS
        else:
            warm_up = (
                self.recipe.published
                or int(constraints.labels.max()) + 1 >= _MIN_PEOPLE_FOR_WARM_UP
            )
            pattern = PATTERNS[self.effort, bool(warm_up or job.follows or job.checkpoint)]
            self.schedule = pattern.schedule(self._frames["all"], job.iterations, warm_up=warm_up)
            danet_iterations = self.iterations
        if job.danet_iterations is not None:
            danet_iterations = job.danet_iterations
        self.danet_iterations = danet_iterations if self.recipe.published else 0
        self.size = self.backbone.size(self.schedule.scale)

    @property
    def iterations(self) -> int:
        """At most; the paper's epochs are shorter when tracks are left out."""
        return sum(map(self._iterations, self.schedule.rounds))

    def iteration_work(self, round_: Round) -> float:
        passes = self.recipe.views * (1 + _BACKWARD * (1 - (self.schedule.frozen or 0)))
        # The teacher sees the replayed crops if there are any, and otherwise the batch itself.
        remembering = self.replayed * (passes + 1) or self.distils
        return self.schedule.batch_size * round_.scale**2 * (passes + remembering)

    def training_work(self, rounds: Sequence[Round]) -> float:
        return sum(self._iterations(round_) * self.iteration_work(round_) for round_ in rounds)

    def labelling_work(self, rounds: Sequence[Round]) -> float:
        warm_up = 0 if self.recipe.published else self._frames["labelled"]

        def frames(round_: Round) -> int:
            if self.recipe.published:
                return self._frames["all"]
            return int(self._lengths.clip(max=round_.frames_to_embed(self.frames_per_track)).sum())

        return sum(
            (frames(round_) if round_.refreshes_pseudo_labels else warm_up)
            * round_.labelling_scale**2
            for round_ in rounds
        )

    @property
    def opening_work(self) -> float:
        """SPRED's passes of the old network."""
        passes = self.recipe.published * (1 + self._job.follows)
        return passes * self._frames["all"] * self.schedule.scale**2

    def closing_seconds(self, pace: float) -> float:
        """What is left of an update after the last round, at `pace` seconds to a unit of work."""
        job, frames = self._job, self._frames["all"]
        crops = (
            min(SAMPLE, frames)
            + job.gallery_crops
            + job.gate_crops
            + (1 + job.follows) * len(job.evaluation_ids)
        )
        if self.recipe.published:
            crops += job.follows * frames + self._frames["labelled"]
        elif job.follows:
            crops += len(job.old_shares) * (min(TRIAL_SAMPLE, frames) + len(job.evaluation_ids))
        danet = self.danet_iterations * self.schedule.batch_size * _DANET_CROP * pace
        return _EXPORT_SECONDS + danet + crops * max(pace * self.schedule.scale**2, _FASTEST_CROP)

    def seconds(self, pace: float, training_share: float = 1) -> float:
        """The whole update."""
        rounds = self.schedule.rounds
        work = self.labelling_work(rounds) + training_share * self.training_work(rounds)
        return pace * (self.opening_work + work) + self.closing_seconds(pace)

    def share_that_fits(self, rounds: Sequence[Round], pace: float) -> float:
        """Of these rounds' iterations, were the first of them to start now."""
        if self._job.deadline is None:
            return 1
        seconds = self._job.deadline - time.time() - self.closing_seconds(pace)
        spare = seconds / pace - self.labelling_work(rounds)
        return float(np.clip(spare / self.training_work(rounds), 0, 1))

    @torch.no_grad()
    def measure_pace(self) -> float:
        """Seconds to a unit of work on this machine, as it is now."""
        network = Network(self.backbone).to(self._device)
        pixels = torch.rand(pass_size(self._device), *self.size, 3, device=self._device)
        seconds = []
        for _ in range(5):
            start = time.perf_counter()
            with fast_precision(self._device):
                network.pool(pixels).cpu()
            seconds.append(time.perf_counter() - start)
        return float(np.median(seconds)) / len(pixels) / self.schedule.scale**2

    def _iterations(self, round_: Round) -> int:
        return round_.iterations(
            self._tracks["labelled" if round_.learns_from == "labels" else "all"]
        )
