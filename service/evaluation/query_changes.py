"""What a candidate's held-out queries show beyond the gates: by camera, and which moved most."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from statistics import fmean

from pydantic import AliasChoices, BaseModel, Field

from spred_reid.service.evaluation.holdout import Result

_FEWEST_QUERIES = 10
_SHOWN = 6

Results = Mapping[str, Sequence[Result]]


class QueryResult(BaseModel):
    average_precision: float = Field(
        validation_alias=AliasChoices("average_precision", "precision")
    )
    """Format 0001 stored it as `precision`."""
    first: int
    """The crop ranked first."""
    right: bool


class QueryChange(BaseModel):
    """A held-out query under the release's parent, and under the release."""

    crop_id: int
    before: QueryResult
    after: QueryResult


def by_camera(results: Results) -> dict[str, float]:
    """mAP by the id of the query's camera."""
    precisions = defaultdict(list)
    for result in chain(*results.values()):
        precisions[str(result.query.camera_id)].append(result.average_precision)
    return {key: fmean(found) for key, found in precisions.items() if len(found) >= _FEWEST_QUERIES}


def largest(before: Results, after: Results) -> list[QueryChange]:
    """The few that fell most and the few that rose most, in that order."""
    changes = [
        QueryChange(
            crop_id=new.query.crop_id,
            before=QueryResult(**old._asdict()),
            after=QueryResult(**new._asdict()),
        )
        for site in before
        for old, new in zip(before[site], after[site], strict=True)
    ]
    changes.sort(
        key=lambda change: change.after.average_precision - change.before.average_precision
    )
    worse = [
        change
        for change in changes[:_SHOWN]
        if change.after.average_precision < change.before.average_precision
    ]
    return worse + [
        s for s in changes[-_SHOWN:] if s.after.average_precision > s.before.average_precision
    ]
