"""The folders in which updates and restores work. A killed update's folder lets it resume."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spred_reid.catalog import updates
from spred_reid.service.installation import Installation

_RESTORING = ".restoring-"


@contextmanager
def for_restoring(installation: Installation) -> Iterator[Path]:
    with (
        installation.database.lock("restore"),
        tempfile.TemporaryDirectory(prefix=_RESTORING, dir=installation.settings.home) as folder,
    ):
        yield Path(folder)


def tidy(installation: Installation) -> None:
    """Remove what a killed restore left, and an update's folder that is no longer needed."""
    for left in installation.settings.home.glob(f"{_RESTORING}*"):
        with installation.database.lock("restore", wait=False) as got:
            if got:
                shutil.rmtree(left, ignore_errors=True)
    if any(installation.scratch.glob("*")):
        with installation.database.lock("scratch"), installation.database.read() as connection:
            if not updates.has_scratch(connection) and not updates.is_running(connection):
                shutil.rmtree(installation.scratch, ignore_errors=True)
