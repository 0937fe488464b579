"""Compare two releases with no labels, by how many of their best matches arrive on time.

A model never sees a time. So a match that it finds in another camera keeps to the usual travel
time only if it is the right person, or by chance, and chance can be counted.
"""

from collections.abc import Mapping

import numpy as np

from spred_reid.indexer.arrays import Floats, Vectors
from spred_reid.indexer.travel import ON_TIME, TravelTimes
from spred_reid.service.evaluation.evidence import Evidence
from spred_reid.service.evaluation.stretches import Stretch, times_of

_RANK_WEIGHTS = 1 / np.sqrt(np.arange(1, 21))
_QUERIES_AT_ONCE = 256
_BLOCKS = 20
_FEWEST_TRACKS = 3 * _BLOCKS
_POINTS = 100
_SIGNAL = 5  # standard errors by which matches must beat chance for the times to count


def compare(
    stretch: Stretch,
    travel: TravelTimes,
    candidate: Mapping[int, Vectors],
    other: Mapping[int, Vectors],
    against: int,
) -> Evidence | None:
    """Return the change in percent of the better score, or None if the times say nothing."""
    if len(stretch.judged) < _FEWEST_TRACKS:
        return None
    new, old = _scores(stretch, travel, candidate, other)
    best = max(new, old, key=np.sum)
    if best.sum() <= _SIGNAL * _error_of_sum(best):
        return None
    scale = _POINTS / best.sum()
    return Evidence(
        source="times",
        size=len(stretch.judged),
        against=against,
        change=scale * (new - old).sum(),
        error=scale * _error_of_sum(new - old),
    )


def _scores(stretch: Stretch, travel: TravelTimes, *models: Mapping[int, Vectors]) -> Floats:
    """Give for each model and block the matches that are on time, less those that chance gives.

    One person's tracks lie close in time and are not independent, but blocks of them nearly are.
    """
    times, places = (
        times_of(stretch.judged),
        {t[0].track_key: n for n, t in enumerate(stretch.judged)},
    )
    crops = [c for c in stretch.judged_crops if all(c.crop_id in model for model in models)]
    tracks = np.array([places[crop.track_key] for crop in crops], int)
    embeddings = [np.array([model[crop.crop_id] for crop in crops]) for model in models]
    scores = np.zeros((len(models), len(crops)))
    for start in range(0, len(crops), _QUERIES_AT_ONCE):
        queries = slice(start, start + _QUERIES_AT_ONCE)
        across = times.camera_ids[tracks[queries], None] != times.camera_ids[tracks]
        on_time = across & (travel.log_odds(times, tracks[queries, None], tracks) > ON_TIME)
        chance = on_time.sum(axis=1, keepdims=True) / across.sum(axis=1, keepdims=True).clip(min=1)
        for score, vectors in zip(scores, embeddings, strict=True):
            cosines = np.where(across, vectors[queries] @ vectors.T, -np.inf)
            ranked = np.argsort(-cosines, axis=1)[:, : len(_RANK_WEIGHTS)]
            gains = np.take_along_axis(on_time - chance * across, ranked, axis=1)
            score[queries] = gains @ _RANK_WEIGHTS[: ranked.shape[1]]
    blocks = tracks * _BLOCKS // len(stretch.judged)
    return np.array([np.bincount(blocks, score, _BLOCKS) for score in scores])


def _error_of_sum(blocks: Floats) -> float:
    return float(blocks.std(ddof=1) * np.sqrt(len(blocks)))
