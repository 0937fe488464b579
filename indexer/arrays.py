"""Names for the arrays that pass between modules."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # (..., height, width, 3), RGB
Vectors = NDArray[np.float32]  # (..., dimensions), each of unit length
Halves = NDArray[np.float16]  # the same, as they are stored
Ids = NDArray[np.int64]
Mask = NDArray[np.bool_]
Floats = NDArray[np.float64]


def unit(vectors: Vectors) -> Vectors:
    """Scale the last axis to unit length; a zero vector stays zero."""
    scaled: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)
    return scaled
