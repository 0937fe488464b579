"""Notice the cameras whose pictures have changed, or whose clocks have jumped."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from spred_reid.catalog.examples import Example
from spred_reid.indexer.arrays import Vectors
from spred_reid.indexer.travel import TravelTimes, clocks_ahead
from spred_reid.service.evaluation.holdout import grouped
from spred_reid.service.evaluation.stretches import Track, middle, newest_first

_MOST_TRACKS, _FEWEST_TRACKS = 100, 30  # of each camera
_MOVED = 0.2  # The live release has trained on the earlier crops, which alone gives up to 0.15.
_JUMP = 120  # seconds


class CameraCheck(BaseModel):
    drift: float | None = None
    """How far the mean embedding of its new crops lies from that of its earlier ones."""
    clock_jump: float | None = None
    """By how many seconds its clock has gone forward against the other cameras', if it has."""

    @classmethod
    def of_each(
        cls, drifts: Mapping[int, float], clock_jumps: Mapping[int, float]
    ) -> dict[int, Self]:
        cameras = sorted({*drifts, *clock_jumps})
        return {i: cls(drift=drifts.get(i), clock_jump=clock_jumps.get(i)) for i in cameras}

    @property
    def concerns(self) -> list[str]:
        """Return what a person should look at, each as the end of a sentence about the camera."""
        found = []
        if self.drift and self.drift > _MOVED:
            found.append("seems to have moved, or its light has changed")
        if self.clock_jump:
            way = "forward" if self.clock_jump > 0 else "back"
            found.append(
                f"has a clock that jumped {way} by {abs(self.clock_jump) / 60:.0f} minutes"
            )
        return found


def sample(tracks: Sequence[Track]) -> list[Example]:
    """Take one crop from each of every camera's newest tracks."""
    cameras = grouped(newest_first(tracks), lambda track: track[0].camera_id)
    return [middle(track) for own in cameras.values() for track in own[:_MOST_TRACKS]]


def drifts(
    new: Sequence[Example], earlier: Sequence[Example], vectors: Mapping[int, Vectors]
) -> dict[int, float]:
    """Measure each camera's drift on one crop of each track, less what sampling alone may give."""
    before, after = (
        grouped((crop for crop in crops if crop.crop_id in vectors), lambda crop: crop.camera_id)
        for crops in (earlier, new)
    )
    found = {}
    for camera_id in before.keys() & after.keys():
        samples = [np.array([vectors[c.crop_id] for c in by[camera_id]]) for by in (before, after)]
        if min(map(len, samples)) >= _FEWEST_TRACKS:
            distance = np.square(samples[0].mean(axis=0) - samples[1].mean(axis=0)).sum()
            spread = np.sum([np.cov(rows.T) / len(rows) for rows in samples], axis=0)
            # The squared distance that chance gives on average, and two standard deviations more.
            noise = spread.trace() + 2 * np.sqrt(2 * np.square(spread).sum())
            found[camera_id] = round(float(np.sqrt(max(distance - noise, 0))), 3)
    return found


def clock_jumps(before: TravelTimes, after: TravelTimes) -> dict[int, float]:
    """Find the cameras whose gaps to most of their neighbours have all moved by as much."""
    moves = {
        camera_id: {other: gap - old[other] for other, gap in new.items() if other in old}
        for camera_id, new in after.usual_gaps.items()
        if (old := before.usual_gaps.get(camera_id))
    }
    return clocks_ahead(moves, least=_JUMP)
