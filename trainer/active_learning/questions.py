"""Pairs of tracks from different cameras, in the order in which it is worth asking about them.

One answer about the most typical tracks of two groups settles both groups. So questions go where
the clustering is least sure: clusters that nearly joined, and those that fall into unlike halves.
"""

from collections.abc import Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from spred_reid.indexer.arrays import Ids, Vectors, unit
from spred_reid.trainer.classes import class_means, members
from spred_reid.trainer.job import QuestionKind
from spred_reid.trainer.models.projection import Projection
from spred_reid.trainer.pseudo_labels.assignment import centre_cameras
from spred_reid.trainer.pseudo_labels.jaccard import in_blocks

MOST = 4000
# A fifth are random, so that the people who are held out are not only the easy or the hard ones.
_TURNS: tuple[QuestionKind, ...] = (
    *("split", "join", "split", "random", "link"),
    *("split", "join", "split", "random", "join"),
)
_NEAREST_CLUSTERS = 2  # clusters that each is compared with
_JOIN_BONUS, _SPLIT_BONUS = 0.03, 0.1  # in cosine, for each doubling of the tracks at stake

Pairs = Iterator[tuple[int, int]]


def choose(
    features: Tensor,
    classes: Ids,
    camera_ids: Ids,
    links: Sequence[tuple[int, int]],
    rng: np.random.Generator,
) -> list[tuple[int, int, QuestionKind]]:
    """Given (N, D) unit features, each track's class or UNKNOWN, and links, strongest first."""
    centred = centre_cameras(features, camera_ids)
    vectors = Projection.of(centred, classes, shrinkage=1)(centred)
    clusters = _Clusters(vectors, classes, camera_ids)
    sources: dict[QuestionKind, Pairs] = {
        "join": clusters.joins(),
        "split": clusters.splits(),
        "link": iter(links),
        "random": random_pairs(vectors, camera_ids, rng),
    }
    chosen: dict[tuple[int, int], QuestionKind] = {}
    for kind in islice(cycle(_TURNS), MOST):
        pairs = ((min(pair), max(pair)) for pair in sources[kind])
        if pair := next((pair for pair in pairs if pair not in chosen), None):
            chosen[pair] = kind
    return [(*pair, kind) for pair, kind in chosen.items()]


def random_pairs(vectors: Tensor, camera_ids: Ids, rng: np.random.Generator) -> Pairs:
    """Random tracks, each with its nearest in another camera."""
    cameras = torch.as_tensor(camera_ids, device=vectors.device)
    rows: Ids = rng.permutation(len(vectors))[:MOST]

    def nearest(block: slice) -> Tensor:
        alike = cameras[rows[block], None] == cameras
        return (vectors[rows[block]] @ vectors.T).masked_fill(alike, -2).argmax(dim=1)

    found = in_blocks(nearest, vectors[rows], len(vectors)).tolist()
    pairs = zip(rows.tolist(), found, strict=True)
    return ((a, b) for a, b in pairs if camera_ids[a] != camera_ids[b])


class _Clusters:
    def __init__(self, vectors: Tensor, classes: Ids, camera_ids: Ids) -> None:
        self._vectors, self._camera_ids = vectors.cpu().numpy(), camera_ids
        self._means, self._members = class_means(vectors, classes), members(classes)

    def joins(self) -> Pairs:
        """Between clusters, the most alike and largest first."""
        means, count = self._means, min(_NEAREST_CLUSTERS + 1, len(self._means))
        nearest = in_blocks(lambda b: (means[b] @ means.T).topk(count).indices, means, len(means))
        first: Ids = np.arange(len(means)).repeat(count)
        second = nearest.flatten().cpu().numpy()
        sizes = np.array([len(rows) for rows in self._members])
        likeness = (means[first] * means[second]).sum(dim=1).cpu().numpy()
        worth = likeness + _JOIN_BONUS * np.log2(np.minimum(sizes[first], sizes[second]))
        order = np.argsort(-worth)
        for a, b in dict.fromkeys(map(tuple, np.sort([first, second], axis=0).T[order].tolist())):
            if a != b:
                yield from self._exemplars(self._members[a], self._members[b])

    def splits(self) -> Pairs:
        """Between a cluster's halves, and then theirs: the least alike and largest first."""
        waiting = [cut for rows in self._members for cut in self._halve(rows)]
        heapify(waiting)
        while waiting:
            *_, first, second = heappop(waiting)
            yield from self._exemplars(first, second)
            for cut in (*self._halve(first), *self._halve(second)):
                heappush(waiting, cut)

    def _halve(self, rows: Ids) -> Iterator[tuple[float, int, Ids, Ids]]:
        """Cut across the direction of most spread, if there is any. The lowest is asked first."""
        vectors = self._vectors[rows]
        side = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)[0][:, 0] > 0
        if smaller := min(side.sum(), (~side).sum()):
            likeness = self._mean(rows[side]) @ self._mean(rows[~side])
            # No other waiting cut has the same first row, so ties never compare arrays.
            yield likeness - _SPLIT_BONUS * np.log2(smaller), rows[0], rows[side], rows[~side]

    def _mean(self, rows: Ids) -> Vectors:
        return unit(self._vectors[rows].mean(axis=0))

    def _exemplars(self, *groups: Ids) -> Pairs:
        """Of two groups, the most typical tracks that different cameras saw, if there are any."""
        first, second = (g[np.argsort(-self._vectors[g] @ self._mean(g))] for g in groups)
        for one, others in ((first[0], second), (second[0], first)):
            if len(across := others[self._camera_ids[others] != self._camera_ids[one]]):
                yield int(one), int(across[0])
                return
