"""The linear map from features to the short vectors that are compared.

It damps the directions in which one person's crops vary (pose, light, camera), then keeps the
strongest of what remains. Its moments are stored too, so that fusing two networks also pools the
statistics of the crops that each has seen.
"""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.classes import class_sums
from spred_reid.trainer.job import UNKNOWN

DIMENSIONS = 256
_ROWS_AT_ONCE = 8192


class Projection(nn.Module):
    mean: Tensor
    second_moment: Tensor
    within_person: Tensor
    matrix: Tensor
    """(D, dimensions), to apply after subtracting `mean`."""

    def __init__(
        self, width: int, dimensions: int = DIMENSIONS, device: torch.device | None = None
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width, device=device))
        self.register_buffer("second_moment", torch.eye(width, device=device))
        self.register_buffer("within_person", torch.zeros(width, width, device=device))
        self.register_buffer("matrix", torch.eye(width, min(width, dimensions), device=device))

    @classmethod
    def of(
        cls, features: Tensor, classes: Ids, *, shrinkage: float, dimensions: int = DIMENSIONS
    ) -> Self:
        projection = cls(features.shape[1], dimensions, features.device)
        projection.fit(features, classes, shrinkage=shrinkage)
        return projection

    def fit(self, features: Tensor, classes: Ids, *, shrinkage: float, keep: float = 0) -> None:
        """Take the moments of (N, D) unit features, retaining a share `keep` of the old.

        Variation under `shrinkage` times the average over all directions is hardly damped.
        """
        known: Ids = np.flatnonzero(classes != UNKNOWN)
        sizes = torch.as_tensor(np.bincount(classes[known]), device=features.device)
        centres = class_sums(features, classes) / sizes.clamp(min=1)[:, None]
        within = torch.zeros_like(self.within_person)
        for rows in np.array_split(known, 1 + len(known) // _ROWS_AT_ONCE):
            residuals = features[rows] - centres[classes[rows]]
            within += residuals.T @ residuals / max(len(known), 1)
        self.mean = features.mean(dim=0).lerp(self.mean, keep)
        self.second_moment = (features.T @ features / len(features)).lerp(self.second_moment, keep)
        self.within_person = within.lerp(self.within_person, keep)

        identity = torch.eye(len(self.mean), device=features.device)
        usual = self.within_person.diagonal().mean().clamp(min=1e-8)
        factor = torch.linalg.cholesky(
            self.within_person / usual + shrinkage * identity, upper=True
        )
        whitening = torch.linalg.solve_triangular(factor, identity, upper=True)
        covariance = self.second_moment - self.mean.outer(self.mean)
        _, strongest_last = torch.linalg.eigh(whitening.T @ covariance @ whitening)
        self.matrix = whitening @ strongest_last[:, -self.matrix.shape[1] :]

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.normalize(features @ self.matrix - self.mean @ self.matrix)
