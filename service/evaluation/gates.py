"""The checks that a candidate must pass to go live. Each explains itself in a sentence."""

import time
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel

from spred_reid.catalog.releases import Verdict
from spred_reid.indexer.arrays import Floats, Vectors
from spred_reid.indexer.embedder import Embedder
from spred_reid.indexer.metrics import bounds
from spred_reid.service.evaluation.holdout import EvaluationSet, SiteScores
from spred_reid.service.settings import Settings

Name = Literal["parity", "improves", "remembers", "latency", "index"]
FIRST_RELEASE = "Not measured: there is no live release to compare with."


class Interval(BaseModel):
    """A change in mAP against the live release, with one-sided bounds at the gate's confidence."""

    of: str
    change: float
    lower: float
    upper: float
    limit: float


class Gate(BaseModel):
    name: Name
    passed: bool | None
    """Null when it could not be measured."""
    detail: str
    intervals: list[Interval] = []


def parity(served: Vectors, reference: Vectors, precision: str, settings: Settings) -> Gate:
    """Compare the (N, D) vectors that the graph and torch give the same files."""
    if not (np.isfinite(served).all() and np.isfinite(reference).all()):
        return Gate(name="parity", passed=False, detail="The outputs hold NaN or infinite values.")
    unrelated = np.median((served @ served.T)[np.triu_indices(len(served), k=1)])
    if unrelated > settings.gate_collapse_cosine or not served.any():
        detail = f"The outputs have collapsed: unrelated crops score {unrelated:.3f}, all alike."
        return Gate(name="parity", passed=False, detail=detail)
    cosine = float(np.mean(np.sum(served * reference, axis=1)))
    return Gate(
        name="parity",
        passed=cosine >= settings.gate_parity_cosine,
        detail=f"The {precision} graph has a mean cosine to torch of {cosine:.4f} over "
        f"{len(served)} crops (needs {settings.gate_parity_cosine}).",
    )


def improves(
    candidate: SiteScores,
    live: SiteScores | None,
    sites: Collection[str],
    evaluation_set: EvaluationSet,
    settings: Settings,
    trained_on: Collection[int] = (),
) -> Gate:
    """Compare on the held-out people of the sites that were learned from.

    The live release trained on the `studied` crops. Where they are most, a small loss is no proof.
    """
    new = pooled(candidate, sites)
    held_out = [example for example in evaluation_set.held_out().examples if example.site in sites]
    if live is None:
        figure = f" Its mAP is {new.mean():.1f} on {len(new)} held-out people." if len(new) else ""
        return Gate(name="improves", passed=None, detail=FIRST_RELEASE + figure)
    if len(new) < settings.gate_min_people:
        people = {example.person_id for example in held_out}
        return Gate(
            name="improves",
            passed=None,
            detail=f"Not measured: {len(people)} labelled people are held out, of whom "
            f"{len(new)} are labelled in more than one camera, as the cross-camera rule needs; "
            f"it takes {settings.gate_min_people}. Label more people in two cameras each.",
        )
    old = pooled(live, sites)
    interval = _interval(
        ", ".join(sorted(sites)),
        new - old,
        settings.gate_improves_confidence,
        settings.gate_improves_margin,
    )
    passed = bool(new.mean() > old.mean() and interval.lower > -settings.gate_improves_margin)
    detail = (
        f"mAP went from {old.mean():.1f} to {new.mean():.1f} on {len(new)} held-out people "
        f"(needs to rise); the change's {settings.gate_improves_confidence:.0%} lower bound is "
        f"{interval.lower:+.1f} (needs over {-settings.gate_improves_margin:+g})."
    )
    unfair = 2 * sum(example.crop_id in trained_on for example in held_out) > len(held_out)
    if unfair and not passed and interval.upper >= -settings.gate_remembers_below_live:
        detail += (
            " That cannot decide: the live release trained on most of these crops before they were "
            "labelled. Label people in a batch that no update has taken yet."
        )
        return Gate(name="improves", passed=None, detail=detail, intervals=[interval])
    return Gate(name="improves", passed=passed, detail=detail, intervals=[interval])


def remembers(
    candidate: SiteScores,
    live: SiteScores | None,
    sites: Collection[str],
    best: Mapping[str, float],
    settings: Settings,
) -> Gate:
    """Compare on every other site, with the live release and with each site's best mAP so far."""
    if live is None:
        return Gate(name="remembers", passed=None, detail=FIRST_RELEASE)
    confidence = settings.gate_remembers_confidence
    kept, findings, intervals = [], [], []
    for site in sorted(candidate.keys() - set(sites)):
        new, old = candidate[site], live[site]
        if len(new) < settings.gate_min_people:
            findings.append(f"{site}: not measured, with only {len(new)} scorable people")
            continue
        record = max(best.get(site, 0), old.mean())
        intervals.append(_interval(site, new - old, confidence, settings.gate_remembers_below_live))
        change, level = intervals[-1].upper, bounds(new, confidence)[1]
        kept.append(
            change >= -settings.gate_remembers_below_live
            and level >= record - settings.gate_remembers_below_best
        )
        findings.append(
            f"{site}{'' if kept[-1] else ' is forgotten'}: mAP went from {old.mean():.1f} to "
            f"{new.mean():.1f} on {len(new)} people; the {confidence:.0%} upper bounds are "
            f"{change:+.1f} against the live release "
            f"(needs {-settings.gate_remembers_below_live:+g}) and {level - record:+.1f} against "
            f"its best (needs {-settings.gate_remembers_below_best:+g})"
        )
    return Gate(
        name="remembers",
        passed=all(kept) if kept else None,
        detail=(". ".join(findings) or "Not measured: no other site has scorable people") + ".",
        intervals=intervals,
    )


def latency(
    candidate: Embedder, live: Embedder, pictures: Sequence[Image.Image], settings: Settings
) -> Gate:
    """Time one-thread embedders in turn, by processor time, which other work hardly moves."""

    def milliseconds(embedder: Embedder, picture: Image.Image) -> float:
        start = time.thread_time()
        embedder.embed(picture)
        return 1000 * (time.thread_time() - start)

    runs = [
        [[milliseconds(embedder, picture) for embedder in (candidate, live)] for _ in range(3)]
        for picture in pictures
    ]
    new, old = np.percentile(np.min(runs, axis=1), 95, axis=0)
    return Gate(
        name="latency",
        passed=bool(new <= settings.gate_latency_ratio * old),
        detail=f"p95 is {new:.1f} ms against {old:.1f} ms live "
        f"(may be {settings.gate_latency_ratio:g} times).",
    )


def index(indexed: int, missing: int, recall: float | None, settings: Settings) -> Gate:
    if missing:
        detail = f"{missing} searchable crops have no vector."
        return Gate(name="index", passed=False, detail=detail)
    if recall is None:
        return Gate(name="index", passed=None, detail="Not measured: no crop is searchable yet.")
    return Gate(
        name="index",
        passed=recall >= settings.gate_index_recall,
        detail=f"All {indexed} searchable crops have a vector; recall@10 against exact search is "
        f"{recall:.3f} (needs {settings.gate_index_recall}).",
    )


def verdict(gates: Sequence[Gate], *, first: bool) -> Verdict:
    results = {gate.name: gate.passed for gate in gates}
    if False in results.values():
        return "rejected"
    return "passed" if first or results["improves"] else "unproven"


def pooled(scores: SiteScores, sites: Collection[str]) -> Floats:
    """The scorable people of several sites together."""
    return np.concatenate([[], *(scores[site] for site in sorted(sites) if site in scores)])


def _interval(of: str, changes: Floats, confidence: float, margin: float) -> Interval:
    lower, upper = bounds(changes, confidence)
    return Interval(of=of, change=changes.mean(), lower=lower, upper=upper, limit=-margin)
