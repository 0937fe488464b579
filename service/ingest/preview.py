"""What a dry run made of the crops that it read."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, PrivateAttr

from spred_reid.catalog.passes import Passes
from spred_reid.common import names
from spred_reid.common.times import now
from spred_reid.service.ingest.batch_writer import Arrival
from spred_reid.service.ingest.contact_sheet import ContactSheet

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
    typical_size: tuple[int, int] | None = None
    """A crop's width and height, in pixels."""
    sample: list[Sample] = []
    _sheet: ContactSheet = PrivateAttr(default_factory=ContactSheet)
    _passes: Passes = PrivateAttr(default_factory=Passes)
    _identities: set[str] = PrivateAttr(default_factory=set)

    def contact_sheet(self) -> bytes:
        """Return a JPEG that shows some of the crops."""
        return self._sheet.jpeg()

    def note(self, read: Sequence[Arrival]) -> None:
        people, sheet = self._identities, self._sheet
        self._passes.place([seen for crop, _, _ in read if (seen := crop.sighting)], now())
        times = [time for time in (self.first_at, self.last_at) if time]
        for crop, data, identity in read:
            track = crop.track.name if crop.track else None
            sheet.add(data, identity=identity, track=track)
            self.cameras[crop.camera] = self.cameras.get(crop.camera, 0) + 1
            people |= {names.normal(identity)} if identity else set()
            times += [crop.captured_at] if crop.captured_at else []
            if len(self.sample) < SAMPLE:
                self.sample.append(Sample(**crop._asdict() | {"track": track}, identity=identity))
        self.tracks, self.identities = sum(map(len, self._passes.values())), len(people)
        self.typical_size = sheet.typical_size
        self.first_at, self.last_at = min(times, default=None), max(times, default=None)
