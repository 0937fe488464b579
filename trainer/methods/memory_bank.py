"""What a round remembers of each person: a learnable prototype, and a proxy per camera."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.classes import by_camera, class_means, members
from spred_reid.trainer.methods import losses

_TRIPLET_SCALE = 10
_PROXY_MOMENTUM = 0.2


class MemoryBank:
    def __init__(self, features: Tensor, classes: Ids, camera_ids: Ids) -> None:
        """Start from the means of (N, D) unit features; rows of class UNKNOWN are not read."""
        proxy_of = by_camera(classes, camera_ids)
        proxy_classes = np.array([classes[rows[0]] for rows in members(proxy_of)])
        self._classes, self._proxy_of, self._proxy_classes = (
            torch.as_tensor(ids, device=features.device)
            for ids in (classes, proxy_of, proxy_classes)
        )
        self.proxies = class_means(features, proxy_of)
        self.prototypes = class_means(features, classes).requires_grad_()
        self._optimiser = torch.optim.SGD([self.prototypes], lr=1)

    def loss(self, features: Tensor, rows: Tensor) -> Tensor:
        """The identity losses of a batch, given the (B, D) unit features of those rows."""
        self._optimiser.zero_grad()
        classes = self._classes[rows]
        return (
            losses.prototype_loss(features, classes, self.prototypes)
            + losses.triplet_loss(_TRIPLET_SCALE * features, classes)
            + losses.proxy_loss(features, classes, self.proxies, self._proxy_classes)
        )

    @torch.no_grad()
    def step(self, features: Tensor, rows: Tensor) -> None:
        """After the backward pass, move prototypes down their gradient and proxies to the batch."""
        self._optimiser.step()
        seen = self._proxy_of[rows]
        fresh = normalize((seen[:, None] == seen).float() @ features)
        self.proxies[seen] = normalize(fresh.lerp(self.proxies[seen], _PROXY_MOMENTUM))
