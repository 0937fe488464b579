"""A server's background work: load each new release, embed uploads, and refit profiles."""

import threading
import time
from math import inf

import structlog

from spred_reid.catalog import updates
from spred_reid.common.errors import NoReleaseError
from spred_reid.service.gallery import profiling
from spred_reid.service.gallery.backfill import Backfill
from spred_reid.service.gallery.live import Gallery, LiveGallery

_POLL = 0.2  # seconds
_AFTER_FAILURE, _BETWEEN_PROFILES = 5.0, 5.0
_log = structlog.get_logger()


class _StoppedError(Exception):
    pass


class Refresher(threading.Thread):
    def __init__(self, live: LiveGallery) -> None:
        super().__init__(name="refresher", daemon=True)
        self._live = live
        self._backfill: Backfill | None = None
        self._gallery: Gallery | None = None
        self._profiled_at = -inf
        self._stopping = threading.Event()

    def run(self) -> None:
        while not self._stopping.wait(_POLL):
            try:
                self._refresh()
            except NoReleaseError, _StoppedError:
                continue
            except Exception:
                _log.exception("keeping the gallery current failed; trying again")
                self._stopping.wait(_AFTER_FAILURE)

    def stop(self) -> None:
        self._stopping.set()
        self.join()

    def _refresh(self) -> None:
        installation = self._live.installation
        with installation.database.read() as connection:
            self._live.busy = (
                updates.is_running(connection) and not installation.settings.use_worker
            )
        gallery = self._live.current()
        release = gallery.release
        if self._backfill is None or gallery is not self._gallery:
            self._gallery = gallery
            self._backfill = Backfill(installation, release, gallery.embedder)
            _log.info("serving", release=release.id, precision=gallery.embedder.precision)
        self._backfill.run(self._between_chunks)
        if time.monotonic() > self._profiled_at + _BETWEEN_PROFILES:
            profiling.refresh(installation, release, self._between_chunks)
            self._profiled_at = time.monotonic()
        if failure := self._live.load_failure:
            raise failure

    def _between_chunks(self, task: str, done: float, total: float) -> None:
        self._live.busy = True
        if self._stopping.is_set() or self._live.current() is not self._gallery:
            raise _StoppedError
