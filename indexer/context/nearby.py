"""Fetch what a search is judged among: the nearest crops, and the rest of their tracks."""

import numpy as np

from spred_reid.indexer.arrays import Vectors
from spred_reid.indexer.index import Filter, Hits, Index, Rows

FRAMES_PER_TRACK = 12
"""Of a longer track, a search reads this many frames besides those that are near the query."""
_CROPS, _MOST_CROPS = 200, 4000
_FEWEST_TRACKS = 32


def nearest(index: Index, vector: Vectors, only: Filter, wanted: int = 0) -> tuple[Hits, Rows]:
    """Return `wanted` hits or more, and the first of them: as many as hold enough tracks."""
    hits = index.search(vector, wanted, only, up_to=_CROPS)
    near = hits.rows[:_CROPS]
    if hits.searched > _CROPS and (tracks := len(np.unique(near.track_keys))) < _FEWEST_TRACKS:
        count = min(_CROPS * 2 * _FEWEST_TRACKS // tracks, _MOST_CROPS)
        hits = index.search(vector, wanted, only, up_to=count)
        near = hits.rows[:count]
    return hits, near


def with_their_tracks(index: Index, crops: Rows) -> Rows:
    keys = np.unique(crops.track_keys)
    return crops | index.frames(keys[keys > 0], FRAMES_PER_TRACK)
