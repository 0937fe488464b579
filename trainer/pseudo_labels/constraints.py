"""What cameras and annotators have said of a job's tracks. A lone crop counts as a track."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from torch import Tensor

from spred_reid.indexer.arrays import Ids, Mask
from spred_reid.indexer.travel import TrackTimes
from spred_reid.trainer.classes import members, renumber, sharing
from spred_reid.trainer.job import UNKNOWN, Job
from spred_reid.trainer.pseudo_labels.clustering import OUTLIER, components

_LOOSEST = 0.1  # the share of a cluster's members that fit it worse than a guest must


@dataclass(frozen=True)
class Constraints:
    """The arrays describe N tracks. A held-out track has a label, which must not be learned."""

    track_of: Ids
    """For each of the job's crops, its track."""
    times: TrackTimes
    person_ids: Ids
    held_out: Mask
    earlier: Mask
    """Held out, and from another night."""
    bundles: Ids
    """Shared by tracks that pair labels say are one person."""
    different: Ids
    """(P, 2) tracks that pair labels say are two."""

    @classmethod
    def of(cls, job: Job) -> Self:
        """An identity, and being held out, spread to every track that is said to be the same."""
        names, first, track_of = np.unique(job.track_ids, return_index=True, return_inverse=True)
        same, different = (
            np.searchsorted(names, pairs).reshape(-1, 2)
            for pairs in (job.same_tracks, job.different_tracks)
        )
        bundles = components(len(names), *same.T)
        person_ids = np.array(job.person_ids)[first]
        held_out = sharing(bundles, np.array(job.held_out)[first])
        for bundle in np.unique(bundles[same]):
            rows = np.flatnonzero(bundles == bundle)
            named = np.setdiff1d(person_ids[rows], [UNKNOWN])
            if len(named) > 1 or (bundles[different] == bundle).all(axis=1).any():
                bundles[rows] = len(names) + rows  # a contradiction, which its pairs lose
            elif len(named):
                person_ids[rows] = named[0]
        # Such a name says only that its tracks belong together, which is what a bundle says.
        unnamed = np.isin(person_ids, job.unnamed_ids)
        bundles = np.where(unnamed, 2 * len(names) + person_ids, bundles)
        person_ids[unnamed] = UNKNOWN
        cameras, earlier = np.array(job.camera_ids)[first], np.isin(names, job.earlier_tracks)
        captured = np.array(job.times or [None] * len(track_of), float)
        times = TrackTimes.of_crops(track_of, cameras, captured)
        return cls(track_of, times, person_ids, held_out, earlier, renumber(bundles), different)

    @property
    def camera_ids(self) -> Ids:
        return self.times.camera_ids

    def __len__(self) -> int:
        return len(self.camera_ids)

    @cached_property
    def labels(self) -> Ids:
        """Each track's class by the labels that may train."""
        return renumber(np.where(self.held_out, UNKNOWN, self.person_ids))

    @cached_property
    def lengths(self) -> Ids:
        return np.bincount(self.track_of)

    def without_absentees(self, features: Tensor, clusters: Ids) -> Ids:
        """Take an earlier track out of a cluster that it fits worse than most members do.

        Clustering goes by rank, so it gives such a track to a lookalike, whom that would bar from
        training. After some nights few people would be left. features: (N, D), unit length.
        """
        clusters = clusters.copy()
        for rows in members(clusters):
            guests, hosts = rows[self.earlier[rows]], rows[~self.earlier[rows]]
            if len(guests) and len(hosts) > 1:
                total = features[hosts].sum(dim=0)
                least = ((features[hosts] @ total - 1) / (len(hosts) - 1)).quantile(_LOOSEST)
                misfits = features[guests] @ total / len(hosts) < least
                clusters[guests[misfits.cpu().numpy()]] = OUTLIER
        return clusters

    def part_concurrent(self, features: Tensor, clusters: Ids) -> Ids:
        """Divide each cluster that holds two tracks which one camera saw at once."""
        clusters, waiting = clusters.copy(), members(clusters)
        while waiting:
            rows = waiting.pop()
            clashes: Ids = rows[np.argwhere(self.times.concurrent(rows[:, None], rows))]
            if len(clashes):
                one, other = features[clashes.T]
                plainest = int((one * other).sum(dim=1).argmin())
                leaves = (features[rows] @ (other - one)[plainest] > 0).cpu().numpy()
                leaves = (leaves | (rows == clashes[plainest, 1])) & (rows != clashes[plainest, 0])
                clusters[rows[leaves]] = clusters.max() + 1
                waiting += [rows[leaves], rows[~leaves]]
        return clusters

    def link(self, clusters: Ids) -> Ids:
        """Merge the clusters, and the outliers, that hold tracks of one bundle."""
        count = len(clusters)
        groups = np.where(clusters == OUTLIER, count + np.arange(count), clusters)
        merged = components(2 * count, groups, groups[self._leaders])[groups]
        loose = (clusters == OUTLIER) & (np.bincount(merged)[merged] == 1)
        return renumber(np.where(loose, OUTLIER, merged))

    def honour(self, features: Tensor, classes: Ids) -> Ids:
        """Make classes agree with the pair labels. What is split off gets a number past the rest.

        A class that holds two different tracks is divided by which of them each member is nearer.
        """
        classes = classes[self._leaders]
        fixed = self.labels != UNKNOWN
        for pair in self.different:
            stays, leaves = sorted(self._leaders[pair], key=lambda row: not fixed[row])
            if classes[stays] != classes[leaves] or classes[stays] == UNKNOWN or fixed[leaves]:
                continue
            rows = np.flatnonzero((classes == classes[stays]) & ~fixed)
            leaders = self._leaders[rows]
            nearer = (features[leaders] @ (features[leaves] - features[stays]) > 0).cpu().numpy()
            classes[rows[(nearer | (leaders == leaves)) & (leaders != stays)]] = classes.max() + 1
        return classes

    @cached_property
    def _leaders(self) -> Ids:
        """For each track, the first of its bundle."""
        return np.array([rows[0] for rows in members(self.bundles)])[self.bundles]
