"""What a dry run made of the crops that it read."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel, PrivateAttr

from spred_reid.catalog.crops import NewCrop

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
    _tracks: set[tuple[str, str]] = PrivateAttr(default_factory=set)
    _identities: set[str] = PrivateAttr(default_factory=set)

    def note(self, read: Iterable[tuple[NewCrop, str | None]]) -> None:
        """Take in crops, each with its identity."""
        tracks, people = self._tracks, self._identities
        times = [time for time in (self.first_at, self.last_at) if time]
        for crop, identity in read:
            self.cameras[crop.camera] = self.cameras.get(crop.camera, 0) + 1
            tracks |= {(crop.camera, crop.track)} if crop.track else set()
            people |= {identity} if identity else set()
            times += [crop.captured_at] if crop.captured_at else []
            if len(self.sample) < SAMPLE:
                self.sample.append(Sample(**crop._asdict(), identity=identity))
        self.tracks, self.identities = len(tracks), len(people)
        self.first_at, self.last_at = min(times, default=None), max(times, default=None)
