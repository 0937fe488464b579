"""A process's view of the live release: model, index and profiles, swapped as one."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from spred_reid.catalog import releases
from spred_reid.catalog.database import Head
from spred_reid.common.errors import DamagedError, NoReleaseError, ReidError
from spred_reid.indexer.context.ranking import Site
from spred_reid.indexer.query_embedder import QueryEmbedder
from spred_reid.service.gallery.backfill import Backfill
from spred_reid.service.gallery.index_sync import open_index
from spred_reid.service.gallery.sites import SiteLoader
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts

_PATIENCE = 2.0  # seconds for which queries wait for a new release before the old one answers
_RETRY = 10.0  # seconds before a release that would not load is tried again

Wanted = tuple[str, int]  # the catalogue's name, and a release's id


class Gallery:
    """One release, loaded. Its index follows the catalogue's changes."""

    def __init__(self, installation: Installation, release_id: int, *, once: bool = False) -> None:
        """`once` says that it will be searched once, so that loading quickly matters most."""
        self._database = installation.database
        self.catalogue = self._database.head().name
        with self._database.read() as connection:
            self.release = releases.get(connection, release_id)
        load = partial(
            artifacts.embedder, installation, artifacts.graph(installation, self.release)
        )
        self.queries = QueryEmbedder(load, 1 if once else installation.settings.usable_cores)
        self.embedder = self.queries.narrow
        self._sync = open_index(installation, release_id, self.embedder, once=once)
        self.index = self._sync.index
        self.sites: list[Site] = []
        self._site_loader = SiteLoader(release_id)
        self._change = 0
        self._following = threading.Lock()
        self.follow(self._database.head().change)

    def follow(self, change: int) -> None:
        """Apply every change up to that one."""
        if change <= self._change:
            return
        with self._following:
            if change <= self._change:
                return
            self._sync.follow(self._change, change)
            with self._database.read() as connection:
                self.sites = self._site_loader.load(connection)
            self._change = change


@dataclass(frozen=True)
class _Load:
    wanted: Wanted
    started: float
    gallery: Future[Gallery]


class LiveGallery:
    """Hands out the live release's gallery. A request takes it once, so none mixes releases."""

    def __init__(self, installation: Installation, *, once: bool = False) -> None:
        self.installation, self._once = installation, once
        self.busy = False
        """Whether this machine is training or embedding, so that a query should keep to a core."""
        self._serving: Gallery | None = None
        self._load: _Load | None = None
        self._lock = threading.Lock()
        self._loader = ThreadPoolExecutor(1, thread_name_prefix="release-loader")

    def current(self) -> Gallery:
        """Up to date with all that was committed before the call.

        While a new release is slow to load, or cannot be loaded, the old one goes on answering.
        """
        head = self.installation.database.head()
        if head.release_id is None:
            raise NoReleaseError
        gallery = self._serving
        if gallery is None or (gallery.catalogue, gallery.release.id) != _wanted(head):
            gallery = self._swap()
        gallery.follow(head.change)
        return gallery

    @property
    def load_failure(self) -> BaseException | None:
        """Why the live release would not load."""
        load, wanted = self._load, _wanted(self.installation.database.head())
        return (
            load.gallery.exception()
            if load and load.wanted == wanted and load.gallery.done()
            else None
        )

    def _swap(self) -> Gallery:
        with self._lock:
            # Asked again: a caller with an older answer must not undo a swap made since.
            wanted, load = _wanted(self.installation.database.head()), self._load
            if (
                load is None
                or load.wanted != wanted
                or (self.load_failure and time.monotonic() > load.started + _RETRY)
            ):
                future = self._loader.submit(self._open, wanted[1])
                load = self._load = _Load(wanted, time.monotonic(), future)
        if self._serving is None:
            wait([load.gallery])
        if (old := self._serving) and old.catalogue == wanted[0]:
            wait([load.gallery], timeout=max(0, load.started + _PATIENCE - time.monotonic()))
            if not load.gallery.done() or load.gallery.exception():
                return old
        self._serving = load.gallery.result()
        return self._serving

    def _open(self, release_id: int) -> Gallery:
        try:
            return Gallery(self.installation, release_id, once=self._once)
        except DamagedError:
            if self._serving is None and not self._once:
                with suppress(ReidError):  # what to report is the live release's damage
                    self._serving = self._stand_in(release_id)
            raise

    def _stand_in(self, release_id: int) -> Gallery | None:
        """Its parent, once that can find every crop."""
        with self.installation.database.read() as connection:
            parent_id = releases.get(connection, release_id).parent_id
        if parent_id is None:
            return None
        parent = Gallery(self.installation, parent_id)
        Backfill(self.installation, parent.release, parent.embedder).run()
        return parent


def _wanted(head: Head) -> Wanted:
    return head.name, head.release_id or 0
