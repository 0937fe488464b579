"""Keep a release's index in step with the catalogue, of which it is only a cache."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from spred_reid.catalog import crops, embeddings, releases
from spred_reid.catalog.database import Database, installation_name
from spred_reid.indexer.embedder import Embedder
from spred_reid.indexer.index import Index
from spred_reid.indexer.local import LocalIndex
from spred_reid.indexer.shortlist import Compressed, Flat
from spred_reid.service.installation import Installation

if TYPE_CHECKING:
    from spred_reid.indexer.milvus import Milvus


class Follower:
    """Of an index that is this process's own."""

    def __init__(self, database: Database, release_id: int, index: Index) -> None:
        self._database, self._release_id, self.index = database, release_id, index

    def follow(self, after: int, through: int) -> None:
        """Apply a range of changes. After a failure it is safe to repeat."""
        with self._database.read() as connection:
            removed = crops.removed_between(connection, after, through) if after else []
            self.index.add(embeddings.added_between(connection, self._release_id, after, through))
        if removed:
            self.index.remove(removed)


class SharedFollower(Follower):
    """Of an index in Milvus. Whichever process first needs a change applies it for all."""

    def __init__(
        self, database: Database, release_id: int, milvus: "Milvus", dimensions: int
    ) -> None:
        from spred_reid.indexer.milvus import MilvusIndex

        self._name = f"{_prefix(database)}{release_id}"
        index = MilvusIndex(milvus, self._name)
        super().__init__(database, release_id, index)
        with database.lock(self._name):
            if not self._applied() or self._name not in milvus.collections():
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


def follower(
    installation: Installation, release_id: int, embedder: Embedder, *, once: bool
) -> Follower:
    """`once` is for a single search, which a shortlist would take longer to build than to save."""
    database = installation.database
    if milvus := installation.milvus:
        return SharedFollower(database, release_id, milvus, embedder.dimensions)
    shortlist = None if once else Flat.on_gpu if embedder.on_gpu else Compressed
    return Follower(database, release_id, LocalIndex(embedder.dimensions, shortlist))


def drop_shared(installation: Installation, *, keep: Collection[int]) -> None:
    """Drop this installation's Milvus collections, but for those of some releases."""
    if milvus := installation.milvus:
        prefix = _prefix(installation.database)
        for name in milvus.collections():
            if name.startswith(prefix) and int(name.removeprefix(prefix)) not in keep:
                milvus.drop(name)


def _prefix(database: Database) -> str:
    with database.read() as connection:
        return f"spred_{installation_name(connection)}_"
