"""Replace the weights that learned from someone who has since been erased."""

from collections.abc import Callable

from pydantic import BaseModel

from spred_reid.common.progress import Report
from spred_reid.service.installation import Installation
from spred_reid.service.privacy import retention
from spred_reid.service.releases import promotion, reports
from spred_reid.service.updates import requests, runner
from spred_reid.service.updates.options import Options
from spred_reid.service.updates.requests import UpdateView


class Retrained(BaseModel):
    update: UpdateView
    live: bool
    """Whether the new release went live. Until it does, the old one and its weights stay."""
    pruned: list[int]


def retrain(
    installation: Installation,
    options: Options,
    *,
    force: bool,
    report: Report,
    note: Callable[[str], None],
) -> Retrained:
    """Learn afresh from the crops that remain. With `force`, promote even a worse release."""
    queued = requests.enqueue(installation, options.model_copy(update={"afresh": True}))
    result = runner.run(installation, queued, report, note)
    if force and result.release:
        promotion.promote(installation, result.release, force=True, report=report)
    live = result.release is not None and reports.show(installation, result.release).live
    return Retrained(
        update=result, live=live, pruned=retention.prune(installation, tainted=True) if live else []
    )
