"""The folder in which an update works. One that a killed update left lets the next resume."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from spred_reid.catalog import releases
from spred_reid.service import inputs
from spred_reid.service.inputs import Inputs
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings
from spred_reid.service.training import KilledError
from spred_reid.trainer.job import Workspace


def interrupted(installation: Installation, settings: Settings) -> Inputs | None:
    """A killed update's inputs, if only new crops have come since. Else its folder is cleared."""
    for folder in installation.scratch.glob("*-*-update-*"):
        earlier = inputs.gather(installation, settings, through=int(folder.name.split("-")[0]))
        with installation.database.read() as connection:
            finished = releases.find(connection, inputs_digest=earlier.digest)
        if earlier.examples and folder.name.startswith(_prefix(earlier)) and not finished:
            return earlier
    shutil.rmtree(installation.scratch, ignore_errors=True)
    return None


@contextmanager
def workspace(installation: Installation, chosen: Inputs, update_id: int) -> Iterator[Workspace]:
    """It holds copies of images, so it outlasts the update only when that is killed."""
    folder, killed = installation.scratch / f"{_prefix(chosen)}{update_id}", False
    for left in installation.scratch.glob(f"{_prefix(chosen)}*"):
        left.rename(folder)  # out of reach of an update that had only stalled
    try:
        yield Workspace(folder)
    except KilledError:
        killed = True
        raise
    finally:
        if not killed:
            shutil.rmtree(folder, ignore_errors=True)


def _prefix(chosen: Inputs) -> str:
    return f"{max(chosen.taken_ids + chosen.probes.crop_ids)}-{chosen.digest}-update-"
