"""What a dry run made of the crops that it read."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, PrivateAttr

from spred_reid.catalog.crops import NewCrop
from spred_reid.catalog.passes import Passes
from spred_reid.common.times import now

SAMPLE = 5


class Sample(BaseModel):
    file: str
    camera: str
    captured_at: datetime | None
    track: str | None
    identity: str | None


class Preview(BaseModel):
    format: str
    site: str
    cameras: dict[str, int] = {}
    tracks: int = 0
    identities: int = 0
    first_at: datetime | None = None
    last_at: datetime | None = None
    sample: list[Sample] = []
    _passes: Passes = PrivateAttr(default_factory=Passes)
    _identities: set[str] = PrivateAttr(default_factory=set)

    def note(self, read: Sequence[tuple[NewCrop, str | None]]) -> None:
        """Take in crops, each with its identity."""
        people = self._identities
        self._passes.place([seen for crop, _ in read if (seen := crop.sighting)], now())
        times = [time for time in (self.first_at, self.last_at) if time]
        for crop, identity in read:
            self.cameras[crop.camera] = self.cameras.get(crop.camera, 0) + 1
            people |= {identity} if identity else set()
            times += [crop.captured_at] if crop.captured_at else []
            if len(self.sample) < SAMPLE:
                track = crop.track.name if crop.track else None
                self.sample.append(Sample(**crop._asdict() | {"track": track}, identity=identity))
        self.tracks, self.identities = sum(map(len, self._passes.values())), len(people)
        self.first_at, self.last_at = min(times, default=None), max(times, default=None)
