"""Give every searchable crop its vector under a release."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from spred_reid.catalog import embeddings, releases
from spred_reid.catalog.database import chunks
from spred_reid.catalog.releases import Release
from spred_reid.indexer.arrays import Vectors
from spred_reid.indexer.embedder import Embedder
from spred_reid.service import artifacts
from spred_reid.service.browse import crop_images
from spred_reid.service.installation import Installation
from spred_reid.service.progress import Meter, Report, quiet

_CHUNK = 64  # about a second's work, so that crops become searchable steadily


class Backfill:
    """Resumable, and shared without waste among all the processes that run it at once."""

    def __init__(self, installation: Installation, release: Release) -> None:
        self._installation = installation
        self.release = release

    @cached_property
    def _embedder(self) -> Embedder:
        return artifacts.embedder(self._installation, self.release, bulk=True)

    def run(self, report: Report = quiet, *, recheck: bool = False) -> int:
        """Embed what is missing, newest first, and return the newest crop id that is covered.

        Only crops that came since the last complete run are looked at, unless `recheck`.
        """
        database, release_id = self._installation.database, self.release.id
        with database.read() as connection:
            after, through = embeddings.unchecked_range(connection, release_id)
            missing = embeddings.missing(
                connection, release_id, after=0 if recheck else after, through=through
            )
        meter = Meter(report, "Embedding the gallery", len(missing))
        for chunk in chunks(missing, _CHUNK):
            with self._installation.lock(f"embed-{release_id}"):
                self._embed(chunk)
            meter.advance(len(chunk))
        if through > after:
            with database.write() as connection:
                embeddings.mark_complete(connection, release_id, through)
        return through

    def _embed(self, crop_ids: Sequence[int]) -> None:
        with self._installation.database.read() as connection:
            crop_ids = embeddings.still_missing(connection, self.release.id, crop_ids)
        if crop_ids:
            vectors = dict(embed_crops(self._installation, self._embedder, crop_ids))
            with self._installation.database.write() as connection:
                embeddings.add(connection, self.release.id, vectors)


def embed_crops(
    installation: Installation, embedder: Embedder, crop_ids: Sequence[int]
) -> Iterator[tuple[int, Vectors]]:
    """The vector of each stored crop that has not been deleted."""
    for chunk in chunks(crop_ids, _CHUNK):
        files = crop_images(installation, chunk)
        yield from zip(files, embedder.embed_files(files.values()), strict=True)


def catch_up(installation: Installation, report: Report = quiet) -> None:
    """Return once everything stored so far is searchable, even if the release changes meanwhile."""
    done = None
    while True:
        with installation.database.read() as connection:
            live = releases.live(connection)
        if live is None or live.id == done:
            return
        Backfill(installation, live).run(report)
        done = live.id
