"""Pairs of tracks from different cameras, in the order in which it is worth asking about them.

One answer about the most typical tracks of two groups settles both groups. So questions go where
the clustering is least sure: clusters that nearly joined, and cameras that only just stayed in one.
"""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.classes import by_camera, class_means, class_sums, members
from spred_reid.trainer.job import UNKNOWN, QuestionKind
from spred_reid.trainer.labelling import centre_cameras
from spred_reid.trainer.neighbours import in_blocks
from spred_reid.trainer.projection import Projection

MOST = 4000
# A fifth are random, so that the people who are held out are not only the easy or the hard ones.
_TURNS: tuple[QuestionKind, ...] = (
    *("join", "split", "join", "random", "link"),
    *("join", "split", "join", "random", "join"),
)
_RIVALS = 2  # clusters that each is compared with
_SIZE_BONUS = 0.03  # in cosine, for each doubling of the tracks that an answer settles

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
    vectors = Projection.of(centred, classes, caution=1)(centred)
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
    rows = rng.permutation(len(vectors))[:MOST]

    def nearest(block: slice) -> Tensor:
        alike = cameras[rows[block], None] == cameras
        return (vectors[rows[block]] @ vectors.T).masked_fill(alike, -2).argmax(dim=1)

    found = in_blocks(nearest, vectors[rows], len(vectors)).tolist()
    pairs = zip(rows.tolist(), found, strict=True)
    return ((a, b) for a, b in pairs if camera_ids[a] != camera_ids[b])


class _Clusters:
    def __init__(self, vectors: Tensor, classes: Ids, camera_ids: Ids) -> None:
        self._vectors, self._classes, self._camera_ids = vectors, classes, camera_ids
        self._means = class_means(vectors, classes)
        typical = (vectors * self._means[classes]).sum(dim=1).cpu().numpy()
        self._members = [rows[np.argsort(-typical[rows])] for rows in members(classes)]
        """Of each cluster, the most typical first."""

    def joins(self) -> Pairs:
        """Between clusters, the most alike and largest first."""
        means, count = self._means, min(_RIVALS + 1, len(self._means))
        rivals = in_blocks(lambda b: (means[b] @ means.T).topk(count).indices, means, len(means))
        first, second = np.arange(len(means)).repeat(count), rivals.flatten().cpu().numpy()
        sizes = np.array([len(rows) for rows in self._members])
        likeness = (means[first] * means[second]).sum(dim=1).cpu().numpy()
        worth = likeness + _SIZE_BONUS * np.log2(np.minimum(sizes[first], sizes[second]))
        order = np.argsort(-worth)
        for a, b in dict.fromkeys(map(tuple, np.sort([first, second], axis=0).T[order].tolist())):
            if a != b:
                yield from self._faces(self._members[a], self._members[b])

    def splits(self) -> Pairs:
        """Between a cluster and its least fitting camera's tracks, the least alike first."""
        parts = by_camera(self._classes, self._camera_ids)
        rows = members(parts)
        owners, sums = self._classes[[part[0] for part in rows]], class_sums(self._vectors, parts)
        rest = class_sums(self._vectors, self._classes)[owners] - sums
        likeness = (normalize(sums) * normalize(rest)).sum(dim=1).cpu().numpy()
        doubt = _SIZE_BONUS * np.log2([len(part) for part in rows]) - likeness
        asked = {UNKNOWN}
        for part in np.argsort(-doubt):
            if (owner := owners[part]) not in asked:
                asked.add(owner)
                cluster = self._members[owner]
                yield from self._faces(cluster[parts[cluster] == part], cluster)

    def _faces(self, first: Ids, second: Ids) -> Pairs:
        """The most typical two that different cameras saw, if there are any."""
        for one, others in ((first[0], second), (second[0], first)):
            if len(across := others[self._camera_ids[others] != self._camera_ids[one]]):
                yield int(one), int(across[0])
                return
