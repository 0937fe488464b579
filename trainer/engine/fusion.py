"""Make a learned network ready to serve: fuse it, and fit its projection on a sample of crops."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spred_reid.common.progress import Meter
from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.classes import members
from spred_reid.trainer.data.dataset import TrackDataset
from spred_reid.trainer.data.sampler import across_cameras
from spred_reid.trainer.methods.base import Teacher
from spred_reid.trainer.models.network import Network

_CROPS_PER_PERSON = (4, 6)
_SHRINKAGE = 8


@dataclass(frozen=True)
class Sample:
    dataset: TrackDataset
    classes: Ids
    owners: Ids
    """For each of the job's crops, in the sample or not, its class here or UNKNOWN."""

    @torch.no_grad()
    def complete(
        self, network: Network, teacher: Teacher | None, old_share: float, meter: Meter
    ) -> Tensor:
        """Fuse a network in place and fit its projection. Returns the sample's pooled features.

        The projection's moments are still the old network's, as training never touches them.
        """
        if teacher:
            network.fuse(teacher.network, old_share)
        pooled = self.dataset.embed(network.pool, meter.advance)
        if not teacher:
            network.set_statistics(pooled)
        # Moments pooled with the old ones rest on that many more people, so they are trusted more.
        shrinkage = _SHRINKAGE * (1 - old_share)
        network.projection.fit(
            network.finish(pooled), self.classes, shrinkage=shrinkage, keep=old_share
        )
        return pooled


def choose_sample(
    classes: Ids, camera_ids: Ids, size: int, rng: np.random.Generator
) -> tuple[Ids, Ids]:
    """About `size` rows, several varied ones of each of some people, and their classes from 0."""
    people = members(classes)
    each = int(np.clip(size // len(people), *_CROPS_PER_PERSON))
    chosen = [
        across_cameras(people[person], camera_ids, rng)[:each]
        for person in rng.permutation(len(people))[: size // each]
    ]
    return np.concatenate(chosen), np.arange(len(chosen)).repeat([len(rows) for rows in chosen])
