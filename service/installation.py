"""One installation: its settings and all that it stores."""

from pathlib import Path

from filelock import BaseFileLock, FileLock

from spred_reid.catalog.blobs import Blobs
from spred_reid.catalog.database import Database
from spred_reid.catalog.errors import InvalidInputError
from spred_reid.service.settings import Settings


class Installation:
    """Opens the home folder, creating it on first use. Any number of processes may share one."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        try:
            settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            (settings.home / "locks").mkdir(exist_ok=True)
        except OSError as error:
            raise InvalidInputError(
                f"Cannot use {settings.home}: {error.strerror}. Set SPRED_HOME to another folder."
            ) from error
        self.scratch: Path = settings.home / "scratch"
        self.blobs = Blobs(settings.home / "blobs")
        self.database = Database(settings.database_url)
        with self.lock("migrate"):
            self.database.migrate()

    def lock(self, name: str) -> BaseFileLock:
        """A lock among this machine's processes and threads, freed if its holder dies."""
        return FileLock(self.settings.home / "locks" / name)
