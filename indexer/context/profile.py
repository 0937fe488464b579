"""What a site's own crops say, without labels, about how it is best searched."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from safetensors.numpy import load, save

from spred_reid.indexer.arrays import Vectors
from spred_reid.indexer.context.sightings import Sightings, Space
from spred_reid.indexer.index import Rows
from spred_reid.indexer.travel import TravelTimes

FEWEST_TRACKS = 50
"""A site with fewer has no profile, and is ranked by cosine."""
_JUDGED = 500
_CLOSEST_MATCH = 6.7  # spreads. Anything closer is rather the next frame of a video.
_RECURRING = (1.2, 1.6)  # times what chance gives, from no use of neighbours to their full use


@dataclass(frozen=True)
class Profile:
    space: Space
    spread: float
    """The standard deviation of the likeness of two sightings, which is the unit of evidence."""
    neighbour_weight: float
    """From 0 where each person is seen once, to 1 where most are seen several times."""
    usual_match: float
    """How alike two sightings of one person usually are, in spreads."""
    travel: TravelTimes

    @classmethod
    def fit(cls, frames: Rows, known: TravelTimes | None = None) -> Self | None:
        """Learn from a sample of whole tracks, and from travel times that are already known."""
        if len(np.unique(frames.track_keys)) < FEWEST_TRACKS:
            return None
        space = Space.fit(frames)
        sightings = Sightings.of(frames, space)
        travel = TravelTimes.fit(sightings.vectors, sightings.times, known)
        return cls(space, *_likeness(sightings.vectors), travel)

    def to_bytes(self) -> bytes:
        space = self.space
        return save(
            {
                "camera_ids": space.camera_ids,
                "means": space.means,
                "whitening": np.ascontiguousarray(space.whitening),
                "numbers": np.array(
                    [space.cut, self.spread, self.neighbour_weight, self.usual_match]
                ),
                "travel": np.frombuffer(self.travel.to_bytes(), np.uint8),
            }
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = load(data)
        cut, spread, neighbour_weight, usual_match = arrays["numbers"].tolist()
        space = Space(arrays["camera_ids"], arrays["means"], arrays["whitening"], cut)
        travel = TravelTimes.from_bytes(arrays["travel"].tobytes())
        return cls(space, spread, neighbour_weight, usual_match, travel)


def _likeness(vectors: Vectors) -> tuple[float, float, float]:
    """Measure the spread, and how much nearer a sighting's nearest is than a stranger would be."""
    rows = np.arange(0, len(vectors), 1 + len(vectors) // _JUDGED)
    cosines = vectors[rows] @ vectors.T
    cosines[np.arange(len(rows)), rows] = 0
    spread = max(float(cosines.std()), 1e-3)
    nearest = np.arctanh(np.median(cosines.max(axis=1)).clip(max=0.999))
    by_chance = spread * np.sqrt(2 * np.log(len(vectors)))
    weight = float(np.interp(nearest / by_chance, _RECURRING, (0, 1)))
    usual = np.tanh(max(nearest, _RECURRING[1] * by_chance)) / spread
    return spread, weight, min(float(usual), _CLOSEST_MATCH)
