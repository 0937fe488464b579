"""An update's working folder, from which the next update resumes if this one is killed."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from spred_reid.catalog import releases, updates
from spred_reid.common.errors import TrainerKilledError
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings
from spred_reid.service.updates.inputs import selection
from spred_reid.service.updates.inputs.selection import Inputs
from spred_reid.trainer.job import Workspace


def interrupted(installation: Installation, settings: Settings) -> Inputs | None:
    """Return a killed update's inputs if nothing but new crops has come since.

    Otherwise its work is of no use, so remove its folder and return None.
    """
    with installation.database.read() as connection:
        vouched_for = updates.has_scratch(connection)
    for folder in installation.scratch.glob("*-*-update-*") if vouched_for else ():
        earlier = selection.gather(installation, settings, through=int(folder.name.split("-")[0]))
        with installation.database.read() as connection:
            finished = releases.find(connection, inputs_digest=earlier.digest)
        if earlier.examples and folder.name.startswith(_prefix(earlier)) and not finished:
            return earlier
    shutil.rmtree(installation.scratch, ignore_errors=True)
    return None


@contextmanager
def workspace(installation: Installation, chosen: Inputs, update_id: int) -> Iterator[Workspace]:
    """Provide the working folder. It holds copies of images, so it is kept only after a kill."""
    folder, killed = installation.scratch / f"{_prefix(chosen)}{update_id}", False
    with installation.database.lock("scratch"), installation.database.write() as connection:
        updates.note_scratch(connection, chosen.copied_ids)
        installation.scratch.mkdir(mode=0o700, exist_ok=True)
    for left in installation.scratch.glob(f"{_prefix(chosen)}*"):
        left.rename(folder)  # An update that had only stalled can then no longer write to it.
    try:
        yield Workspace(folder)
    except TrainerKilledError:
        killed = True
        raise
    finally:
        if not killed:
            shutil.rmtree(folder, ignore_errors=True)
            with installation.database.write() as connection:
                # If this update has lapsed, the list of crops may be another's by now.
                if updates.get(connection, update_id).state == "running":
                    updates.note_scratch(connection, ())


def _prefix(chosen: Inputs) -> str:
    return f"{max(chosen.copied_ids + chosen.reserved_ids)}-{chosen.digest}-update-"
