"""Sightings: the frames of one track that show one person, and the space they are compared in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from spred_reid.indexer.arrays import Halves, Ids, Mask, Vectors, unit
from spred_reid.indexer.index import Rows
from spred_reid.indexer.travel import TrackTimes

_MOST_PARTS = 3
_RUNS_AT_ONCE = 48
_FEWEST_FOR_A_MEAN = 20  # tracks of a camera
_CAMERA_WEIGHT, _TRACK_WEIGHT, _SHRINKAGE = 10, 2, 8
_LIKEST_STRANGERS = 0.03  # the share of strangers whose frames pass for one person's


@dataclass(frozen=True)
class Space:
    """A site's embeddings, less what its cameras add and what its people have in common."""

    camera_ids: Ids
    """(C,) in ascending order."""
    means: Vectors
    """(C + 1, D) those cameras' mean embeddings, and then the site's, for any other camera."""
    whitening: Vectors
    """(D, D)"""
    cut: float
    """Two frames of a track show two people if, once centred, their cosine is under this."""

    @classmethod
    def fit(cls, frames: Rows) -> Self:
        frames = frames[frames.track_keys.argsort(kind="stable")]
        vectors = frames.vectors.astype(np.float32)
        _, firsts, track_of = np.unique(frames.track_keys, return_index=True, return_inverse=True)
        tracks, cameras = _means(vectors, firsts), frames.camera_ids[firsts]
        known, counts = np.unique(cameras, return_counts=True)
        known = known[counts >= _FEWEST_FOR_A_MEAN]
        means = np.array([*(tracks[cameras == c].mean(axis=0) for c in known), tracks.mean(axis=0)])
        added = means[_places(known, cameras)]
        people, poses = tracks - added, vectors - tracks[track_of]
        # Each is in units of the average variance of one direction.
        scale, pose_scale = (np.square(x).sum() / x.shape[1] + 1e-9 for x in (people, poses))
        nuisance = (people.T @ people + _CAMERA_WEIGHT * added.T @ added) / scale
        nuisance += _TRACK_WEIGHT * poses.T @ poses / pose_scale
        variances, directions = np.linalg.eigh(nuisance)
        whitening = directions / np.sqrt(variances.clip(min=0) + _SHRINKAGE) @ directions.T

        centred = unit(vectors[firsts] - added)
        shuffled = np.lexsort((np.random.default_rng(0).random(len(cameras)), cameras))
        strangers = np.vecdot(centred[shuffled[1:]], centred[shuffled[:-1]])
        cut = float(np.quantile(strangers, 1 - _LIKEST_STRANGERS))
        return cls(known, means, whitening.astype(np.float32), cut)

    def centre(self, vectors: Vectors, camera_ids: Ids) -> Vectors:
        return unit(vectors - self.means[_places(self.camera_ids, camera_ids)])

    def whiten(self, centred: Vectors) -> Vectors:
        return unit(centred @ self.whitening)

    def place(self, vectors: Vectors | Halves, camera_ids: Ids) -> Vectors:
        """Bring single pictures' embeddings into this space."""
        return self.whiten(self.centre(vectors.astype(np.float32), camera_ids))


@dataclass(frozen=True)
class Sightings:
    """S sightings. A track is several of them if the tracker slipped from one person to another."""

    frames: Rows
    of_frame: Ids
    """Each frame's sighting, in ascending order."""
    vectors: Vectors
    """(S, D) in the site's space."""
    times: TrackTimes

    @classmethod
    def of(cls, frames: Rows, space: Space) -> Self:
        frames = frames[np.lexsort((frames.crop_ids, frames.track_keys))]
        centred = space.centre(frames.vectors.astype(np.float32), frames.camera_ids)
        parts = _parts(centred, frames.track_keys, space.cut)
        order = parts.argsort(kind="stable")
        _, firsts, of_frame = np.unique(parts[order], return_index=True, return_inverse=True)
        frames, vectors = frames[order], space.whiten(_means(centred[order], firsts))
        times = TrackTimes.of_crops(of_frame, frames.camera_ids[firsts], frames.times)
        return cls(frames, of_frame, vectors, times)

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, kept: Mask) -> Self:
        frames, numbers = kept[self.of_frame], kept.cumsum() - 1
        parts = self.vectors[kept], self.times[kept]
        return type(self)(self.frames[frames], numbers[self.of_frame[frames]], *parts)

    @cached_property
    def lengths(self) -> Ids:
        return np.bincount(self.of_frame)

    def having(self, frames: Mask) -> Mask:
        """Mark the sightings that have any of the marked frames."""
        return np.bincount(self.of_frame[frames], minlength=len(self)) > 0

    def holding(self, crops: Rows | None) -> Mask:
        return self.having(np.isin(self.frames.crop_ids, crops.crop_ids if crops else []))


def _parts(centred: Vectors, track_keys: Ids, cut: float) -> Ids:
    """Number the frames so that each part of a track is like one typical frame of its own."""
    track_of = np.unique(track_keys, return_inverse=True)[1]
    parts, left = _MOST_PARTS * track_of, np.flatnonzero(np.bincount(track_of)[track_of] > 1)
    for _ in range(_MOST_PARTS - 1):
        if not len(left):
            break
        _, firsts, own = np.unique(track_of[left], return_index=True, return_inverse=True)
        vectors = centred[left]
        typical = np.lexsort((-np.vecdot(vectors, _means(vectors, firsts)[own]), own))[firsts]
        left = left[np.vecdot(vectors, vectors[typical[own]]) < cut]
        parts[left] += 1
    return parts


def _means(vectors: Vectors, firsts: Ids) -> Vectors:
    """Average each run of rows, given where the runs start."""
    edges, blocks = np.append(firsts, len(vectors)), []
    for start in range(0, len(firsts), _RUNS_AT_ONCE):  # np.add.reduceat is five times slower.
        own = edges[start : start + _RUNS_AT_ONCE + 1]
        counts = np.diff(own)
        weights = np.diag(1 / counts).astype(np.float32).repeat(counts, axis=1)
        blocks.append(weights @ vectors[own[0] : own[-1]])
    return np.concatenate(blocks)


def _places(known: Ids, camera_ids: Ids) -> Ids:
    places = known.searchsorted(camera_ids)
    return np.where(np.append(known, -1)[places] == camera_ids, places, len(known))
