"""A model that is being compared, which embeds each crop at most once."""

from collections.abc import Sequence
from typing import Self

from spred_reid.catalog import embeddings
from spred_reid.catalog.releases import Release
from spred_reid.common.progress import Meter, Report
from spred_reid.indexer.arrays import Vectors
from spred_reid.indexer.embedder import Embedder
from spred_reid.service.gallery.backfill import embed_crops
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts


class Contestant:
    def __init__(
        self, installation: Installation, embedder: Embedder, release_id: int | None, report: Report
    ) -> None:
        """A candidate has no id yet."""
        self._installation, self.embedder, self._report = installation, embedder, report
        self.id = release_id or 0
        self._vectors: dict[int, Vectors] = {}

    @classmethod
    def of(cls, installation: Installation, release: Release, report: Report) -> Self:
        return cls(installation, artifacts.embedder(installation, release), release.id, report)

    def embed(self, crop_ids: Sequence[int]) -> dict[int, Vectors]:
        """Return the embeddings of the crops that still exist. Stored ones are not made again."""
        wanted = [crop_id for crop_id in dict.fromkeys(crop_ids) if crop_id not in self._vectors]
        with self._installation.database.read() as connection:
            self._vectors |= embeddings.by_crop(connection, self.id, wanted)
        wanted = [crop_id for crop_id in wanted if crop_id not in self._vectors]
        task = f"Testing release {self.id}" if self.id else "Testing the candidate"
        meter = Meter(self._report, task, len(wanted))
        for crop_id, vector in embed_crops(self._installation, self.embedder, wanted):
            self._vectors[crop_id] = vector
            meter.advance(1)
        return {crop_id: self._vectors[crop_id] for crop_id in crop_ids if crop_id in self._vectors}
