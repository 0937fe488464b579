"""One installation: its settings and all that it stores."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from spred_reid.catalog.blobs import Blobs
from spred_reid.catalog.database import Database
from spred_reid.catalog.errors import InvalidInputError
from spred_reid.service.settings import Settings

if TYPE_CHECKING:
    from spred_reid.indexer.milvus import Milvus


class Installation:
    """Opens the stores, creating them on first use. Any number of processes may share them."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        try:
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInputError(
                f"Cannot use {settings.home}: {error.strerror}. Set SPRED_HOME to another folder."
            ) from error
        self.scratch: Path = settings.home / "scratch"
        self.blobs = Blobs(settings.blob_url or settings.home / "blobs")
        self.database = Database(settings.catalog_url)
        with self.database.lock("migrate"):
            self.database.migrate()

    @cached_property
    def milvus(self) -> "Milvus | None":
        if not self.settings.milvus_url:
            return None
        from spred_reid.indexer.milvus import Milvus  # which takes a second

        return Milvus(self.settings.milvus_url, self.settings.milvus_token)
