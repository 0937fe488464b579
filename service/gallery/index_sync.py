"""Keep a release's index in step with the catalogue, of which it is only a cache."""

from collections.abc import Callable, Collection
from itertools import starmap
from typing import TYPE_CHECKING

from spred_reid.catalog import crops, embeddings, releases
from spred_reid.catalog.database import Database
from spred_reid.indexer.arrays import Halves
from spred_reid.indexer.embedder import Embedder
from spred_reid.indexer.index import Index, Rows
from spred_reid.indexer.indexes.local import LocalIndex
from spred_reid.indexer.indexes.shortlist import Compressed, Flat, Shortlist
from spred_reid.service.device import uses_gpu
from spred_reid.service.installation import Installation

if TYPE_CHECKING:
    from spred_reid.indexer.indexes.milvus import Milvus


class IndexSync:
    """Of an index that is this process's own."""

    def __init__(self, database: Database, release_id: int, index: Index) -> None:
        self._database, self._release_id, self.index = database, release_id, index

    def follow(self, after: int, through: int) -> None:
        """Apply a range of changes. After a failure it is safe to repeat."""
        with self._database.read() as connection:
            removed = crops.removed_between(connection, after, through) if after else []
            added = embeddings.added_between(connection, self._release_id, after, through)
            self.index.add(starmap(Rows, added))
        if removed:
            self.index.remove(removed)


class SharedIndexSync(IndexSync):
    """Of an index in Milvus. Whichever process first needs a change applies it for all."""

    def __init__(
        self, database: Database, release_id: int, milvus: Milvus, dimensions: int | None
    ) -> None:
        """Given `dimensions`, it makes the collection if need be."""
        from spred_reid.indexer.indexes.milvus import MilvusIndex

        self._name = f"{_prefix(database)}{release_id}"
        index = MilvusIndex(milvus, self._name)
        super().__init__(database, release_id, index)
        with database.lock(self._name):
            if dimensions and (not self._applied() or self._name not in milvus.collections()):
                self._record(0)  # so that a kill from here on starts again
                milvus.create(self._name, dimensions)
                self._apply(0, database.head().change)
        index.load()

    def follow(self, after: int, through: int) -> None:
        if self._behind(through):
            # In turn, or a slow process could put back a crop that another has since removed.
            with self._database.lock(self._name):
                if self._behind(through):
                    self._apply(self._applied(), through)

    def _behind(self, through: int) -> bool:
        with self._database.read() as connection:
            after = embeddings.indexed_change(connection, self._release_id)
            return embeddings.changed_between(connection, self._release_id, after, through)

    def _apply(self, after: int, through: int) -> None:
        super().follow(after, through)
        self._record(through)

    def _applied(self) -> int:
        with self._database.read() as connection:
            return embeddings.indexed_change(connection, self._release_id)

    def _record(self, change: int) -> None:
        with self._database.write() as connection:
            releases.amend(connection, self._release_id, indexed_change=change)


def open_index(
    installation: Installation, release_id: int, embedder: Embedder, *, once: bool
) -> IndexSync:
    """`once` is for a single search, which a shortlist would take longer to build than to save."""
    database = installation.database
    if milvus := installation.milvus:
        return SharedIndexSync(database, release_id, milvus, embedder.dimensions)
    shortlist: Callable[[Halves], Shortlist] | None = None
    if not once:
        shortlist = Flat.on_gpu if uses_gpu(installation.settings, "faiss") else Compressed
    return IndexSync(database, release_id, LocalIndex(embedder.dimensions, shortlist))


def sync_shared(installation: Installation) -> None:
    """Bring every release's Milvus collection up to date, even one that no server is using."""
    if milvus := installation.milvus:
        database, change = installation.database, installation.database.head().change
        for name, release_id in _shared(milvus, database).items():
            with database.lock(name), database.read() as connection:
                if not embeddings.indexed_change(connection, release_id):
                    milvus.drop(name)  # It is unfinished or outdated, and will be built again.
                    continue
            SharedIndexSync(database, release_id, milvus, None).follow(0, change)


def drop_shared(installation: Installation, *, keep: Collection[int]) -> None:
    """Drop this installation's Milvus collections, but for those of some releases."""
    if milvus := installation.milvus:
        for name, release_id in _shared(milvus, installation.database).items():
            if release_id not in keep:
                milvus.drop(name)


def _shared(milvus: Milvus, database: Database) -> dict[str, int]:
    """The release of each of this installation's collections."""
    prefix = _prefix(database)
    return {n: int(n.removeprefix(prefix)) for n in milvus.collections() if n.startswith(prefix)}


def _prefix(database: Database) -> str:
    return f"spred_{database.head().name}_"
