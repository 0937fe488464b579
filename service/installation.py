"""One installation, as one caller may use it: its settings and all that it stores."""

import os
from collections.abc import Collection
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from spred_reid.catalog.blobs import Blobs
from spred_reid.catalog.stores import Stores
from spred_reid.common.errors import InvalidInputError
from spred_reid.service.audit_writer import Action, AuditWriter
from spred_reid.service.settings import Settings

if TYPE_CHECKING:
    from spred_reid.indexer.indexes.milvus import Milvus


class Installation:
    """Opens the stores, creating them on first use. Any number of processes may share them."""

    def __init__(
        self, settings: Settings, *, outdated_too: bool = False, unchecked: bool = False
    ) -> None:
        """Refuse stores that are broken or do not belong together.

        `outdated_too` admits a catalogue that needs migrating, which can only be backed up.
        `unchecked` neither checks nor creates the stores, and is for the code that repairs them.
        """
        self.settings, self.actor = settings, "system"
        self.sites: Collection[str] | None = None
        self.scratch = settings.home / "scratch"
        _make_private(settings.home)
        self.blobs = Blobs(settings.blob_url or settings.home / "blobs")
        self.stores = Stores(
            settings.url_of("catalog.db"), settings.url_of("journal.db"), self.blobs
        )
        self.database, self.journal = self.stores.catalogue, self.stores.journal
        if not unchecked:
            self.stores.open(outdated_too=outdated_too)
        self.audit_writer, self._opener = AuditWriter(self.journal), self

    def used_by(self, actor: str, sites: Collection[str] | None = None) -> Installation:
        """Return a view that records its actions under that name, and sees only those sites."""
        view = copy(self._opener)
        view.actor, view.sites, view.database = actor, sites, view.database.limited_to(sites)
        return view

    def record(self, action: Action, **details: object) -> None:
        """Add to the audit log. Details name no person, since the log is never erased."""
        self.audit_writer.record(self.actor, action, details)

    @property
    def milvus(self) -> Milvus | None:
        return self._opener._milvus

    def close(self) -> None:
        self.audit_writer.flush()
        self.stores.close()

    @cached_property
    def _milvus(self) -> Milvus | None:
        if not self.settings.milvus_url:
            return None
        from spred_reid.indexer.indexes.milvus import Milvus  # This import takes a second.

        return Milvus(self.settings.milvus_url, self.settings.milvus_token)


def _make_private(home: Path) -> None:
    """Create a private home. A folder that already holds other things keeps its own mode."""
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (
            home.stat().st_mode & 0o077
            and home.stat().st_uid == os.getuid()
            and not any(home.iterdir())
        ):
            home.chmod(0o700)
        for name in ("blobs", "locks"):
            (home / name).mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot use {home}: {error.strerror}. Set SPRED_HOME to another folder."
        ) from error
