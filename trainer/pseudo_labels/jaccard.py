"""Nearest neighbours and the k-reciprocal Jaccard distance (Zhong et al., CVPR 2017).

Everything is worked out among each crop's nearest few dozen, so memory is linear in the crops.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from spred_reid.indexer.arrays import Floats, Ids

CANDIDATES = 64
"""A crop's distance is computed to this many nearest crops, and is 1 to the rest."""
_CANDIDATES_FOR_BONUS = 256

type Bonus = Callable[[Ids, Ids], Floats]
"""Gives what to add to the likeness of pairs of rows."""


def in_blocks(compute: Callable[[slice], Tensor], rows: Tensor, values_per_row: int) -> Tensor:
    """Compute a result for a few of the rows at a time, and join the parts."""
    step = max(1, (2**27 if rows.is_cuda else 2**23) // max(values_per_row, 1))
    return torch.cat([compute(slice(start, start + step)) for start in range(0, len(rows), step)])


class Neighbours:
    def __init__(self, rows: Tensor, products: Tensor, bonuses: Tensor) -> None:
        """Take each crop's (N, K) nearest crops, itself first, and its likeness to each.

        The likeness is an inner product, plus a bonus from whatever else is known of the two.
        """
        self.rows, self.bonuses, self._products = rows, bonuses, products + bonuses
        count, self._width = rows.shape
        # [i, a, b] is where neighbour b of neighbour a of i stands in i's list, or K if nowhere.
        self._places = in_blocks(self._find_places, rows, count + self._width**2)
        # [i, a] is where i stands in the list of its neighbour a.
        self._rank_back = in_blocks(self._find_rank_back, rows, self._width**2)

    @classmethod
    def of(
        cls,
        features: Tensor,
        camera_ids: Ids,
        same_camera_penalty: float = 0,
        bonus: Bonus | None = None,
    ) -> Self:
        """Find neighbours by the Euclidean distance between (N, D) features of any length.

        The penalty is taken off the inner product of two crops from one camera. The bonus is
        added to it for a longer list of candidates, from which the neighbours are then chosen.
        """
        squares = features.square().sum(dim=1)
        width = min(_CANDIDATES_FOR_BONUS if bonus else CANDIDATES, len(features))
        cameras = torch.as_tensor(camera_ids, device=features.device)

        def nearest(block: slice) -> Tensor:
            closeness = torch.addmm(-squares / 2, features[block], features.T)
            closeness.add_(cameras[block, None] == cameras, alpha=-same_camera_penalty)
            closeness.diagonal(block.start).fill_(torch.inf)  # ahead even of an identical crop
            found = closeness.topk(width)
            if bonus is None:
                return found.indices
            order = (found.values + added(block, found.indices)).argsort(descending=True)
            return found.indices.gather(1, order[:, :CANDIDATES])

        def added(block: slice, others: Tensor) -> Tensor:
            if bonus is None:
                return features.new_zeros(others.shape)
            own = np.arange(len(features))[block, None]
            return torch.as_tensor(bonus(own, others.cpu().numpy())).to(features)

        def products(block: slice) -> Tensor:
            plain = (features[rows[block]] @ features[block, :, None]).squeeze(2)
            penalty = same_camera_penalty * (cameras[block, None] == cameras[rows[block]])
            return plain - penalty

        rows = in_blocks(nearest, features, len(features))
        bonuses = in_blocks(lambda block: added(block, rows[block]), rows, 16 * rows.shape[1])
        return cls(rows, in_blocks(products, rows, rows.shape[1] * features.shape[1]), bonuses)

    def jaccard_distances(self, *, k1: int, k2: int) -> Tensor:
        """The (N, K) distance from each crop to each of its neighbours."""
        rows, size = self.rows, self._width**2
        mutual, close = self._mutual(k1), self._mutual(k1 // 2 + 1)[:, : k1 // 2 + 1]

        def weigh(block: slice) -> Tensor:
            # A neighbour brings its close neighbours when over two thirds of them are in already.
            own, theirs = pad(mutual[block], (0, 1)), close[rows[block, :k1]]
            places = self._places[block, :k1, : close.shape[1]].long()
            inside = own.gather(1, places.flatten(1)).view_as(theirs) & theirs
            brings = mutual[block, :k1] & (3 * inside.sum(dim=2) > 2 * theirs.sum(dim=2))
            brought = places.masked_fill(~(theirs & brings[..., None]), self._width)
            expanded = own.scatter(1, brought.flatten(1), True)[:, :-1]
            return (2 * self._products[block]).masked_fill(~expanded, -torch.inf).softmax(dim=1)

        def smooth(block: slice) -> Tensor:
            theirs = weights[rows[block, :k2]]
            sums = theirs.new_zeros(len(theirs), self._width + 1)
            places = self._places[block, :k2].flatten(1).long()
            return sums.scatter_add_(1, places, theirs.flatten(1))[:, :-1] / theirs.shape[1]

        def overlap(block: slice) -> Tensor:
            theirs = smoothed[rows[block]]
            own = pad(smoothed[block], (0, 1)).gather(1, self._places[block].flatten(1).long())
            return own.view_as(theirs).minimum(theirs).sum(dim=2)

        weights = in_blocks(weigh, rows, size)
        smoothed = in_blocks(smooth, rows, size)
        shared = in_blocks(overlap, rows, 8 * size)
        return (1 - shared / (2 - shared)).clamp(min=0)

    def _mutual(self, k: int) -> Tensor:
        """(N, K): whether a crop and its neighbour are each among the other's first k."""
        ranks = torch.arange(self._width, device=self.rows.device)
        return self._rank_back.maximum(ranks) < min(k, self._width)

    def _find_places(self, block: slice) -> Tensor:
        own = self.rows[block]
        ranks = torch.arange(self._width, dtype=torch.uint8, device=own.device).expand_as(own)
        places = ranks.new_full((len(own), len(self.rows)), self._width)
        places.scatter_(1, own, ranks)
        return places.gather(1, self.rows[own].flatten(1)).view(-1, self._width, self._width)

    def _find_rank_back(self, block: slice) -> Tensor:
        is_self = self._places[block].eq(0)
        return torch.where(is_self.any(dim=2), is_self.byte().argmax(dim=2), self._width)
