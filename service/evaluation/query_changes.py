"""What a candidate's held-out queries show beyond the gates: by camera, and which moved most."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from statistics import fmean

from pydantic import BaseModel

from spred_reid.service.evaluation.holdout import Result

_FEWEST_QUERIES = 10
_SHOWN = 6

Results = Mapping[str, Sequence[Result]]


class Showing(BaseModel):
    precision: float
    first: int
    """The crop ranked first."""
    right: bool


class Shift(BaseModel):
    """A held-out query under the release's parent, and under the release."""

    crop_id: int
    before: Showing
    after: Showing


def by_camera(results: Results) -> dict[str, float]:
    """mAP by the id of the query's camera."""
    precisions = defaultdict(list)
    for result in chain(*results.values()):
        precisions[str(result.query.camera_id)].append(result.precision)
    return {key: fmean(found) for key, found in precisions.items() if len(found) >= _FEWEST_QUERIES}


def largest(before: Results, after: Results) -> list[Shift]:
    """The few that fell most and the few that rose most, in that order."""
    shifts = [
        Shift(
            crop_id=new.query.crop_id,
            before=Showing(**old._asdict()),
            after=Showing(**new._asdict()),
        )
        for site in before
        for old, new in zip(before[site], after[site], strict=True)
    ]
    shifts.sort(key=lambda shift: shift.after.precision - shift.before.precision)
    worse = [shift for shift in shifts[:_SHOWN] if shift.after.precision < shift.before.precision]
    return worse + [s for s in shifts[-_SHOWN:] if s.after.precision > s.before.precision]
