"""The folder in which an update works. One that a killed update left lets the next resume."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from spred_reid.service import inputs
from spred_reid.service.inputs import Inputs
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings
from spred_reid.service.training import KilledError
from spred_reid.trainer.job import Workspace


def interrupted(installation: Installation, settings: Settings) -> Inputs | None:
    """A killed update's inputs, if only new crops have come since. Else its folder is cleared."""
    for folder in installation.scratch.glob("update-*-*"):
        earlier = inputs.gather(installation, settings, through=int(folder.name.split("-")[1]))
        if earlier.examples and _name(earlier) == folder.name:
            return earlier
    shutil.rmtree(installation.scratch, ignore_errors=True)
    return None


@contextmanager
def workspace(installation: Installation, chosen: Inputs) -> Iterator[Workspace]:
    """It holds copies of images, so it outlasts the update only when that is killed."""
    folder, killed = installation.scratch / _name(chosen), False
    try:
        yield Workspace(folder)
    except KilledError:
        killed = True
        raise
    finally:
        if not killed:
            shutil.rmtree(folder, ignore_errors=True)


def _name(chosen: Inputs) -> str:
    return f"update-{max(chosen.taken_ids + chosen.probes.crop_ids)}-{chosen.digest}"
