"""The lifelong benchmark: learn data sets in turn through real updates, scoring after each."""

import time
from collections.abc import Callable, Sequence
from statistics import fmean

from pydantic import BaseModel

from spred_reid.catalog.updates import Outcome
from spred_reid.common.errors import InvalidInputError, ReidError
from spred_reid.common.progress import Report
from spred_reid.formats.datasets import Dataset
from spred_reid.formats.records import Entry, Source
from spred_reid.service.benchmark.splits import Protocol
from spred_reid.service.evaluation import test_set
from spred_reid.service.evaluation.test_set import Accuracy, Evaluation
from spred_reid.service.ingest.batch_writer import Defaults
from spred_reid.service.ingest.ingest import ingest
from spred_reid.service.installation import Installation
from spred_reid.service.releases import promotion
from spred_reid.service.updates import requests, runner
from spred_reid.service.updates.options import Options


class Night(BaseModel):
    name: str
    dataset: str
    crops: int
    label_rate: float
    """The real one, which two labels a person may put above that asked for."""
    outcome: Outcome | None
    """What the gates said. The protocol goes on from the new release whatever that is."""
    old_share: float
    training_seconds: float
    """Labelling and training alone."""
    update_seconds: float
    scores: dict[str, Evaluation]
    """On every set learned so far, and after the last night on the unseen ones too."""


class Results(BaseModel):
    nights: list[Night]
    seen: Accuracy
    unseen: Accuracy | None
    forgetting: dict[str, float]
    """For each set but the last, its mAP after its own last night less its final mAP."""


def run(
    installation: Installation,
    seen: Sequence[Dataset],
    unseen: Sequence[Dataset],
    protocol: Protocol,
    options: Options,
    *,
    report: Report,
    note: Callable[[str], None],
) -> Results:
    """Each set is a site of its own, in an installation that must be new."""
    names = [dataset.name for dataset in (*seen, *unseen)]
    if len(set(names)) < len(names):
        raise InvalidInputError("Two of the data sets' folders have one name. Give each once.")
    # Everything is read first, so that a fault in the last set does not wait for hours of training.
    dealt = {dataset.name: protocol.deal(dataset) for dataset in seen}
    tests = {d.name: test_set.TestSet(d.part("query"), d.part("gallery")) for d in (*seen, *unseen)}

    nights = []
    for learned, (site, batches) in enumerate(dealt.items(), start=1):
        for number, entries in enumerate(batches, start=1):
            name = f"{site}-{number}" if len(batches) > 1 else site
            note(f"Learning {name}.")
            night = _learn(installation, entries, name, site, options, report, note)
            last = learned == len(dealt) and number == len(batches)
            for tested in names if last else names[:learned]:
                night.scores[tested] = score = tests[tested].score(installation, report=report)
                note(f"After {name}, {tested} scores {score.mean_average_precision:.1f} mAP.")
            nights.append(night)

    final = nights[-1].scores
    own = {night.dataset: night.scores[night.dataset] for night in nights}
    return Results(
        nights=nights,
        seen=_average([final[dataset.name] for dataset in seen]),
        unseen=_average([final[dataset.name] for dataset in unseen]) if unseen else None,
        forgetting={
            name: round(own[name].mean_average_precision - final[name].mean_average_precision, 2)
            for name in names[: len(seen) - 1]
        },
    )


def _learn(
    installation: Installation,
    entries: Sequence[Entry],
    name: str,
    site: str,
    options: Options,
    report: Report,
    note: Callable[[str], None],
) -> Night:
    defaults = Defaults(batch=name, site=site, use="train")
    for rejected in ingest(installation, Source.of(entries), defaults, report=report).rejected:
        note(f"Left out {rejected.file!r}: {rejected.reason}")
    started = time.monotonic()
    result = runner.run(installation, requests.enqueue(installation, options), report, note)
    seconds = time.monotonic() - started
    if result.release is None:
        raise ReidError(f"Nothing was learned from {name}. {result.reason}")
    made = promotion.promote(installation, result.release, force=True)
    return Night(
        name=name,
        dataset=site,
        crops=len(entries),
        label_rate=round(fmean(entry.identity is not None for entry in entries), 4),
        outcome=result.outcome,
        old_share=made.old_share,
        training_seconds=round(made.training_seconds, 1),
        update_seconds=round(seconds, 1),
        scores={},
    )


def _average(scores: Sequence[Evaluation]) -> Accuracy:
    return Accuracy(
        mean_average_precision=round(fmean(score.mean_average_precision for score in scores), 2),
        rank1=round(fmean(score.rank1 for score in scores), 2),
    )
