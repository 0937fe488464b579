"""Compare two releases with no labels, by how well they find the matches that arrive on time.

A model never sees a time. So a track that looks like a query, and reaches another camera after the
usual travel time, is very likely the same person. Those stand in for labels in an ordinary mAP.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from spred_reid.indexer.arrays import Floats, Ids, Mask, Vectors
from spred_reid.indexer.travel import ON_TIME, TrackTimes, TravelTimes
from spred_reid.service.evaluation.evidence import Evidence
from spred_reid.service.evaluation.stretches import Stretch, times_of

_ALIKE, _VERY_ALIKE = 10, 5  # other tracks, for the average track
_QUERIES_AT_ONCE = 256
_BLOCKS = 20  # One person's tracks are not independent, but blocks of a stretch nearly are.
_FEWEST_TRACKS = 3 * _BLOCKS
_SIGNAL = 5  # standard errors by which lookalikes must be on time more often than chance
_POINTS = 220
"""A reserve is a small gallery, and these matches are the easier ones. Both shrink a difference,
to about 0.45 of what labels show on a whole night."""


@dataclass(frozen=True)
class _Matches:
    """For every two tracks, as (T, T) masks. Neither model has more say in them than the other."""

    likely: Mask
    doubtful: Mask
    """Very alike, but not on time or in one camera. Such a result is neither right nor wrong."""
    beyond_chance: Floats
    """(T,) how many more likely matches each track has than it would with random times."""

    @classmethod
    def find(cls, times: TrackTimes, travel: TravelTimes, *means: Vectors) -> Self:
        """Take each model's (T, D) mean embedding of every track."""
        cosines = (vectors @ vectors.T for vectors in means)
        likeness = np.sum([(each - each.mean()) / (each.std() + 1e-9) for each in cosines], axis=0)
        np.fill_diagonal(likeness, likeness.max())
        rows = np.arange(len(likeness))
        bounds = np.quantile(likeness, 1 - np.array([_ALIKE, _VERY_ALIKE]) / len(rows))
        across = times.camera_ids[:, None] != times.camera_ids
        on_time = across & (travel.log_odds(times, rows[:, None], rows) > ON_TIME)
        alike = across & (likeness > bounds[0])
        chance = on_time.sum(axis=1) / across.sum(axis=1).clip(min=1)
        likely = alike & on_time
        doubtful = (likeness >= bounds[1]) & ~likely
        return cls(likely, doubtful, likely.sum(axis=1) - chance * alike.sum(axis=1))

    def average_precisions(self, vectors: Vectors, track_of: Ids, queries: Ids) -> Floats:
        """Search all the crops with each of some that have a likely match."""
        found = []
        for rows in np.array_split(queries, 1 + len(queries) // _QUERIES_AT_ONCE):
            ranked = track_of[np.argsort(-(vectors[rows] @ vectors.T), axis=1)]
            own = track_of[rows, None]
            right, ranks = self.likely[own, ranked], (~self.doubtful[own, ranked]).cumsum(axis=1)
            precisions = right * right.cumsum(axis=1) / ranks.clip(min=1)
            found.append(precisions.sum(axis=1) / right.sum(axis=1))
        return np.concatenate(found)


def compare(
    stretch: Stretch,
    travel: TravelTimes,
    candidate: Mapping[int, Vectors],
    other: Mapping[int, Vectors],
    against: int,
) -> Evidence | None:
    """Estimate the change in mAP, or return None if the times say nothing."""
    embedded = (
        [crop for crop in track if crop.crop_id in candidate and crop.crop_id in other]
        for track in stretch.judged
    )
    if len(tracks := list(filter(None, embedded))) < _FEWEST_TRACKS:
        return None
    lengths = np.array([len(track) for track in tracks])
    track_of, starts = np.arange(len(tracks)).repeat(lengths), lengths.cumsum() - lengths
    models = [
        np.nan_to_num([model[crop.crop_id] for track in tracks for crop in track])
        for model in (candidate, other)
    ]
    means = (np.add.reduceat(vectors, starts) / lengths[:, None] for vectors in models)
    matches = _Matches.find(times_of(tracks), travel, *means)
    blocks = np.arange(len(tracks)) * _BLOCKS // len(tracks)
    if matches.beyond_chance.sum() <= _SIGNAL * _error_of_sum(matches.beyond_chance, blocks):
        return None
    queries = np.flatnonzero(matches.likely.any(axis=1)[track_of])
    new, old = (matches.average_precisions(vectors, track_of, queries) for vectors in models)
    changes = _POINTS * (new - old)
    error = _error_of_sum(changes, blocks[track_of[queries]]) / len(changes)
    return Evidence(
        source="times", size=len(tracks), against=against, change=changes.mean(), error=error
    )


def _error_of_sum(values: Floats, blocks: Ids) -> float:
    return float(np.bincount(blocks, values - values.mean(), _BLOCKS).std(ddof=1) * _BLOCKS**0.5)
