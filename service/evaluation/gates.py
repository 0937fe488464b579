"""The checks that a candidate must pass to go live. Each explains itself in a sentence."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import BaseModel

from spred_reid.catalog.releases import Verdict
from spred_reid.indexer.arrays import Floats, Vectors
from spred_reid.indexer.embedder import Embedder
from spred_reid.service.evaluation.evidence import Evidence, Interval, in_words
from spred_reid.service.evaluation.holdout import SiteScores
from spred_reid.service.settings import Settings

Name = Literal["parity", "improves", "remembers", "latency", "index"]
ANSWER_QUESTIONS = "The first questions in the annotation queue can decide it."
FIRST_RELEASE = "Not measured: there is no live release to compare with."


class Gate(BaseModel):
    name: Name
    passed: bool | None
    """Null when it could not be measured."""
    detail: str
    intervals: list[Interval] = []
    evidence: list[Evidence] = []
    """What `improves` rests on. Annotators' answers are added to it as they come."""
    reserve: int = 0
    """How many tracks were kept out of training for `improves`."""
    disagreement: float | None = None
    """The share of the reserve's searches on which the releases differ, if it is asked about."""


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


def improves(evidence: Sequence[Evidence], live_id: int, lacking: str, settings: Settings) -> Gate:
    """Ask whether the candidate is surely within a margin of the live release and of the baseline.

    No sample of a useful size can see a gain of a point, so a gain is not required. The baseline
    stops small losses from adding up. `lacking` says what would give more evidence.
    """
    limit, confidence = -settings.gate_improves_margin, settings.gate_improves_confidence
    intervals, findings = [], []
    for against in sorted({part.against for part in evidence} | {live_id}, reverse=True):
        if not (parts := [part for part in evidence if part.against == against]):
            detail = f"Not measured. {lacking}"
            return Gate(name="improves", passed=None, detail=detail, evidence=list(evidence))
        found = Interval.pooling(parts, f"against release {against}", confidence, limit)
        intervals.append(found)
        findings.append(
            f"On {in_words(parts)}, it scores {found.change:+z.1f} {found.of}; the change's "
            f"{confidence:.0%} lower bound is {found.lower:+z.1f} (needs over {limit:+g})."
        )
    doubtful = [found for found in intervals if found.lower <= limit]
    passed: bool | None = True
    if doubtful and intervals[0].lower <= 0:  # A sure gain on the live release adds no loss.
        passed = False if any(found.upper < 0 for found in doubtful) else None
    if passed is None:
        findings.append(f"That cannot decide. {lacking}")
    return Gate(
        name="improves",
        passed=passed,
        detail=" ".join(findings),
        intervals=intervals,
        evidence=list(evidence),
    )


def from_labels(
    changes: Floats, against: int, settings: Settings, *, seen_by_other: bool
) -> list[Evidence]:
    """Turn the changes in held-out people's mAP into evidence, if they can count as any.

    Crops that the other release trained on flatter it, so a small loss on them proves nothing.
    """
    if len(changes) < settings.gate_min_people:
        return []
    found = Evidence.of_people(changes, against)
    bound = Interval.pooling([found], "", settings.gate_improves_confidence, 0)
    small_loss = bound.lower <= -settings.gate_improves_margin
    small_loss &= bound.upper >= -settings.gate_remembers_below_live
    return [] if seen_by_other and small_loss else [found]


@dataclass(frozen=True)
class EarlierSite:
    """How the candidate does on a site that it did not learn from tonight."""

    against_live: list[Evidence]
    against_best: list[Evidence]
    """Each is against a higher mark: a record, the baseline, or crops that the live one knows."""


def remembers(sites: Mapping[str, EarlierSite], settings: Settings) -> Gate:
    """Fail only on a site where the loss is surely over the limit."""
    confidence, intervals, findings = settings.gate_remembers_confidence, [], []
    for name, site in sorted(sites.items()):
        marks = [(site.against_live, "the live release", settings.gate_remembers_below_live)]
        marks += [([e], "its best", settings.gate_remembers_below_best) for e in site.against_best]
        for parts, mark, loss in (each for each in marks if each[0]):
            found = Interval.pooling(parts, f"{name}, against {mark}", confidence, -loss)
            intervals.append(found)
            findings.append(
                f"{name}{' is forgotten' if found.upper < found.limit else ''}: on "
                f"{in_words(parts)}, it scores {found.change:+z.1f} against {mark}; the "
                f"{confidence:.0%} upper bound is {found.upper:+z.1f} (needs {found.limit:+g})."
            )
    return Gate(
        name="remembers",
        passed=all(found.upper >= found.limit for found in intervals) if intervals else None,
        detail=" ".join(findings) or "Not measured: no other site has labels or times to judge by.",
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
    """Join the scorable people of several sites."""
    return np.concatenate([[], *(scores[site] for site in sorted(sites) if site in scores)])
