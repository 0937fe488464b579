"""What a round remembers of each person: a learnable prototype, and a proxy per camera."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer import losses
from spred_reid.trainer.job import UNKNOWN
from spred_reid.trainer.labelling import class_means

_TRIPLET_SCALE = 10
_PROXY_MOMENTUM = 0.2


class Memory:
    def __init__(self, features: Tensor, classes: Ids, camera_ids: Ids) -> None:
        """Start from the means of (N, D) unit features; rows of class UNKNOWN are not read."""
        known = classes != UNKNOWN
        views, view = np.unique(
            np.stack([classes[known], camera_ids[known]]), axis=1, return_inverse=True
        )
        proxy_of = np.full(len(classes), UNKNOWN)
        proxy_of[known] = view
        self._classes = torch.as_tensor(classes, device=features.device)
        self._proxy_of = torch.as_tensor(proxy_of, device=features.device)
        self._proxy_classes = torch.as_tensor(views[0], device=features.device)
        self.proxies = class_means(features, proxy_of)
        self.prototypes = class_means(features, classes).requires_grad_()
        self._optimiser = torch.optim.SGD([self.prototypes], lr=1)

    def loss(self, features: Tensor, rows: Ids) -> Tensor:
        """The identity losses of a batch, given the (B, D) unit features of those rows."""
        classes = self._classes[rows]
        return (
            losses.prototype_loss(features, classes, self.prototypes)
            + losses.triplet_loss(_TRIPLET_SCALE * features, classes)
            + losses.proxy_loss(features, classes, self.proxies, self._proxy_classes)
        )

    @torch.no_grad()
    def step(self, features: Tensor, rows: Ids) -> None:
        """After the backward pass, move prototypes down their gradient and proxies to the batch."""
        self._optimiser.step()
        self._optimiser.zero_grad()
        seen, proxy = self._proxy_of[rows].unique(return_inverse=True)
        fresh = normalize(torch.zeros_like(self.proxies[seen]).index_add_(0, proxy, features))
        self.proxies[seen] = normalize(fresh.lerp(self.proxies[seen], _PROXY_MOMENTUM))
