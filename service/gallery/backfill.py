"""Give every searchable crop its vector under a release, and drop those no longer needed."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import batched, groupby

from spred_reid.catalog import embeddings, profiles
from spred_reid.catalog.database import read_head
from spred_reid.catalog.releases import Release
from spred_reid.common.progress import Meter, Report, quiet
from spred_reid.indexer.arrays import Vectors
from spred_reid.indexer.embedder import Embedder
from spred_reid.service.gallery import index_sync
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts
from spred_reid.service.storage.image_store import crop_images

_STRETCH = 2048  # consecutive crop ids, which one process embeds at a time
_LOCKS = 256  # shared among the stretches, since each may leave a file behind


class Backfill:
    """Resumable, and shared out among all the processes that run it at once."""

    def __init__(
        self, installation: Installation, release: Release, loaded: Embedder | None = None
    ) -> None:
        self._installation, self._database = installation, installation.database
        self.release, self._loaded = release, loaded

    @cached_property
    def _embedder(self) -> Embedder:
        return self._loaded or artifacts.embedder(self._installation, self.release)

    def run(self, report: Report = quiet, *, recheck: bool = False) -> int:
        """Embed what is missing, newest first, and return the newest crop id that is covered.

        Only crops that came since the last complete run are looked at, unless `recheck`.
        """
        release_id = self.release.id
        with self._database.read() as connection:
            after, through = embeddings.unchecked_range(connection, release_id)
            missing = embeddings.missing(
                connection, release_id, after=0 if recheck else after, through=through
            )
        meter = Meter(report, "Embedding the gallery", len(missing))
        stretches = [list(ids) for _, ids in groupby(missing, lambda crop_id: crop_id // _STRETCH)]
        # What another process is at is left to it, and waited for at the end.
        for stretch in [ids for ids in stretches if not self._embed(ids, meter, wait=False)]:
            self._embed(stretch, meter, wait=True)
        if through > after:
            with self._database.write() as connection:
                embeddings.mark_complete(connection, release_id, through)
        return through

    def _embed(self, stretch: Sequence[int], meter: Meter, *, wait: bool) -> bool:
        name = f"embed-{hash((self.release.id, stretch[0] // _STRETCH)) % _LOCKS}"
        with self._database.lock(name, wait=wait) as got:
            if not got:
                return False
            with self._database.read() as connection:
                left = embeddings.still_missing(connection, self.release.id, stretch)
            for chunk in batched(left, self._embedder.chunk_size) if left else ():
                vectors = dict(embed_crops(self._installation, self._embedder, chunk))
                with self._database.write() as connection:
                    embeddings.add(connection, self.release.id, vectors)
                meter.advance(len(chunk))
        meter.advance(len(stretch) - len(left))
        return True


def embed_crops(
    installation: Installation, embedder: Embedder, crop_ids: Sequence[int]
) -> Iterator[tuple[int, Vectors]]:
    """The vector of each stored crop that has not been deleted."""
    for chunk in batched(crop_ids, embedder.chunk_size):
        files = crop_images(installation, chunk)
        yield from zip(files, embedder.embed_files(files.values()), strict=True)


def drop_vectors(installation: Installation, *, keep: Collection[int]) -> None:
    """Of every release but those and the live one, in chunks between which others may write."""
    while True:
        with installation.database.write() as connection:
            kept = {*keep, read_head(connection).release_id or 0}
            if not embeddings.drop_some(connection, keep=kept):
                profiles.drop(connection, keep=kept)
                break
    index_sync.drop_shared(installation, keep=kept)
