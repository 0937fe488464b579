"""Say what an update would learn from and how long it would take, changing nothing."""

import tempfile
from pathlib import Path

from pydantic import BaseModel

from spred_reid.common.progress import quiet
from spred_reid.service.installation import Installation
from spred_reid.service.updates.building import trainer_process
from spred_reid.service.updates.inputs import selection
from spred_reid.service.updates.options import Options
from spred_reid.trainer.job import Workspace


class Estimate(BaseModel):
    crops: int
    tracks: int
    """A crop that has no track counts as one, here and below."""
    left_pending: int
    """The number of tracks over the cap. A later update takes them."""
    reserved_tracks: int
    """The number that would be kept out of training, for the gates to judge by."""
    labelled_tracks: int
    labelled_people: int
    held_out_people: int
    pairs: int
    gallery_crops: int
    plan: str
    """How it would train, or why it would not."""
    seconds: int | None
    """How long the whole update would take without a deadline, from timing this machine."""


def estimate(installation: Installation, options: Options) -> Estimate:
    chosen = selection.gather(installation, options.over(installation.settings))
    job = trainer_process.describe(installation, chosen)
    notes, seconds = [], None
    if shortage := chosen.shortage:
        notes.append(shortage)
    else:
        with tempfile.TemporaryDirectory(prefix="spred-estimate-") as folder:
            workspace = Workspace(Path(folder))
            workspace.write_job(job)
            trainer_process.run_stage("estimate", workspace, report=quiet, note=notes.append)
            seconds = round(float(workspace.seconds.read_text()))
    labelled = [track for track in chosen.tracks if track.person_id]
    return Estimate(
        crops=len(chosen.taken_ids),
        tracks=len(chosen.tracks),
        left_pending=chosen.left_pending,
        reserved_tracks=sum(map(len, chosen.reserve.values())),
        labelled_tracks=len(labelled),
        labelled_people=len({track.person_id for track in labelled}),
        held_out_people=len({track.person_id for track in labelled if track.held_out}),
        pairs=len(chosen.pairs),
        gallery_crops=job.gallery_crops,
        plan=" ".join(notes),
        seconds=seconds,
    )
