"""Compare two releases by asking annotators about the searches on which they disagree.

Where both rank the same track first, neither can gain, so those searches need no question.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from spred_reid.catalog.comparisons import Comparison
from spred_reid.indexer.arrays import Vectors
from spred_reid.service.evaluation.evidence import Evidence
from spred_reid.service.evaluation.stretches import Stretch

MOST = 50
"""Each comparison takes two answers."""

_FEWEST_QUERIES, _FEWEST_ANSWERED = 30, 10
# The release is judged again after every answer, which gives luck many tries. This allows for it.
_WIDENING = 2


def find(
    stretch: Stretch, candidate: Mapping[int, Vectors], live: Mapping[int, Vectors]
) -> tuple[float, list[Comparison]] | None:
    """Search other cameras with each judged track, unless there are too few such searches.

    Return the share of searches on which the releases disagree, and a random few of those.
    """
    crops = stretch.one_crop_of_each
    asks = np.arange(len(crops)) < len(stretch.judged)
    whole = np.array([crop.crop_id in candidate and crop.crop_id in live for crop in crops], bool)
    crop_ids = np.array([crop.crop_id for crop in crops], int)[whole]
    cameras = np.array([crop.camera_id for crop in crops], int)[whole]
    queries = np.flatnonzero(asks[whole] & (len(set(cameras)) > 1))
    if len(queries) < _FEWEST_QUERIES:
        return None

    def ranked_first(model: Mapping[int, Vectors]) -> list[int]:
        vectors = np.array([model[crop_id] for crop_id in crop_ids.tolist()])
        cosines = np.where(cameras[queries, None] != cameras, vectors[queries] @ vectors.T, -np.inf)
        return list(crop_ids[cosines.argmax(axis=1)].tolist())

    searches = zip(
        crop_ids[queries].tolist(), ranked_first(candidate), ranked_first(live), strict=True
    )
    disputed = [Comparison(query, new, old) for query, new, old in searches if new != old]
    chosen = np.random.default_rng(0).permutation(len(disputed))[:MOST].tolist()
    return len(disputed) / len(queries), [disputed[place] for place in chosen]


def weigh(share: float, gains: Sequence[int], asked: int, against: int) -> Evidence | None:
    """Estimate the change in Rank-1, once there are enough answers.

    A gain is 1 where only the candidate was right, -1 where only the live release was, and else 0.
    """
    if len(gains) < min(_FEWEST_ANSWERED, asked) or (share and not gains):
        return None
    # One imagined win and one loss keep a short run of like answers from looking certain.
    padded = np.array([*gains, 1, -1])
    error = _WIDENING * padded.std() / np.sqrt(len(padded))
    change, error = 100 * share * np.array([padded.mean(), error])
    return Evidence(source="answers", size=len(gains), against=against, change=change, error=error)
