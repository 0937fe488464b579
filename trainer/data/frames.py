"""Choose the few frames of a track that stand for all of them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

_THUMBNAIL = (8, 16)


def representative(frames: Sequence[Image.Image], count: int) -> list[int]:
    """Places of up to `count` frames: the most typical, then those that best cover the rest.

    Taking the farthest instead would favour the frames in which the tracker slipped.
    """
    if len(frames) == 1:
        return [0]
    thumbnails = np.array([frame.resize(_THUMBNAIL, Image.Resampling.BOX) for frame in frames])
    rows = thumbnails.reshape(len(frames), -1).astype(np.float32)
    distance = np.abs(rows[:, None] - rows).mean(axis=2)
    chosen: list[int] = []
    uncovered = np.full(len(frames), np.inf)
    for _ in range(min(count, len(frames))):
        left = np.minimum(distance, uncovered).sum(axis=1)
        left[chosen] = np.inf
        chosen.append(int(left.argmin()))
        uncovered = np.minimum(uncovered, distance[chosen[-1]])
    return chosen
