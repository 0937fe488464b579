"""The linear map from features to the short vectors that are compared.

It damps the directions in which one person's crops vary (pose, light, camera), then keeps the
strongest of what remains. Only moments are stored, so that fusing two networks also pools the
statistics of the crops that each has seen.
"""

import torch
from torch import Tensor, nn

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.job import UNKNOWN

DIMENSIONS = 256


class Projection(nn.Module):
    mean: Tensor
    second_moment: Tensor
    within_person: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("second_moment", torch.eye(width))
        self.register_buffer("within_person", torch.zeros(width, width))

    def fit(self, features: Tensor, classes: Ids, *, keep: float = 0) -> None:
        """Take the moments of (N, D) unit features, retaining a share `keep` of the old."""
        known = torch.as_tensor(classes != UNKNOWN, device=features.device)
        index = torch.as_tensor(classes, device=features.device)[known]
        sums = features.new_zeros(len(index), features.shape[1]).index_add_(
            0, index, features[known]
        )
        residuals = features[known] - sums[index] / index.bincount()[index, None]
        self.mean = features.mean(dim=0).lerp(self.mean, keep)
        self.second_moment = _moment(features).lerp(self.second_moment, keep)
        self.within_person = _moment(residuals).lerp(self.within_person, keep)

    def matrix(self) -> Tensor:
        """The (D, DIMENSIONS) matrix to apply after subtracting `mean`."""
        variances, directions = torch.linalg.eigh(self.within_person)
        whitening = directions * (1 + variances / variances.mean().clamp(min=1e-8)).rsqrt()
        covariance = self.second_moment - self.mean.outer(self.mean)
        _, strongest_last = torch.linalg.eigh(whitening.T @ covariance @ whitening)
        matrix: Tensor = whitening @ strongest_last[:, -DIMENSIONS:]
        return matrix

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.normalize((features - self.mean) @ self.matrix())


def _moment(rows: Tensor) -> Tensor:
    return rows.T @ rows / max(len(rows), 1)
