"""Which track a new crop continues. Trackers use a name again, so the name alone cannot say."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

LONG_GAP = timedelta(minutes=30)
"""No tracker follows someone who is unseen for longer, so the name has gone to someone else."""


class TrackName(NamedTuple):
    name: str
    source: str = ""
    """Tells apart the recordings or manifests that went into one batch."""
    recorded: bool = False
    """Whether the source is one run of a tracker, whose tracks are whole however sparse."""


class Sighting(NamedTuple):
    camera: str
    track: TrackName
    captured_at: datetime | None


@dataclass(eq=False)
class Pass:
    """A track, by the span of its capture times and the arrival of its latest crop."""

    first_at: datetime | None
    last_at: datetime | None
    arrived_at: datetime
    track_id: int | None = None

    def is_near(self, captured_at: datetime | None, arrived_at: datetime) -> bool:
        if captured_at and self.first_at and self.last_at:
            return max(self.first_at - captured_at, captured_at - self.last_at) <= LONG_GAP
        return abs(arrived_at - self.arrived_at) <= LONG_GAP

    def extend(self, captured_at: datetime | None, arrived_at: datetime) -> None:
        times = [time for time in (self.first_at, self.last_at, captured_at) if time]
        self.first_at, self.last_at = min(times, default=None), max(times, default=None)
        self.arrived_at = arrived_at


class Passes(defaultdict[tuple[str, str, str], list[Pass]]):
    """The known passes of one batch, oldest first, by camera, track name and source."""

    def __init__(self) -> None:
        super().__init__(list)

    def place(self, sightings: Sequence[Sighting], arrived_at: datetime) -> dict[Sighting, Pass]:
        """Give each sighting the pass that it continues, or else a new one."""
        placed = {}
        # In order of time, so that a shuffled manifest shows no gap that is not there.
        for sighting in sorted(sightings, key=lambda s: (not s.captured_at, s.captured_at or 0)):
            camera, track, time = sighting
            known = self[camera, track.name, track.source]
            near = (p for p in reversed(known) if track.recorded or p.is_near(time, arrived_at))
            if not (found := next(near, None)):
                known.append(found := Pass(time, time, arrived_at))
            found.extend(time, arrived_at)
            placed[sighting] = found
        return placed
