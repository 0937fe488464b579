"""Gather the evidence on a candidate, and put it before the gates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from spred_reid.catalog.comparisons import Comparison
from spred_reid.catalog.releases import Release
from spred_reid.common.progress import Report
from spred_reid.indexer import images
from spred_reid.indexer.arrays import Vectors
from spred_reid.indexer.travel import Link, TravelTimes
from spred_reid.service.evaluation import (
    camera_checks,
    disagreements,
    gates,
    on_time,
    query_changes,
)
from spred_reid.service.evaluation.camera_checks import CameraCheck
from spred_reid.service.evaluation.contestant import Contestant
from spred_reid.service.evaluation.evidence import Evidence
from spred_reid.service.evaluation.gates import EarlierSite, Gate
from spred_reid.service.evaluation.holdout import EvaluationSet, SiteScores
from spred_reid.service.evaluation.query_changes import QueryChange
from spred_reid.service.evaluation.stretches import Stretch
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts
from spred_reid.service.updates.building import fusion
from spred_reid.service.updates.building.precision import Graphs
from spred_reid.service.updates.inputs.selection import Inputs

_LATENCY_CROPS = 40


@dataclass(frozen=True)
class Judgement:
    gates: list[Gate]
    site_scores: dict[str, float]
    camera_scores: dict[str, float]
    query_changes: list[QueryChange]
    calibration: dict[str, dict[str, Any]]
    travel: TravelTimes
    camera_checks: dict[int, CameraCheck]
    comparisons: list[Comparison]
    """What annotators are asked, when the other evidence cannot decide."""


class Judge:
    """Every model embeds the same crops through the serving code."""

    def __init__(self, installation: Installation, inputs: Inputs, report: Report) -> None:
        self._installation, self._inputs, self._settings = installation, inputs, inputs.settings
        self._report = report
        self._live = Contestant.of(installation, inputs.live, report) if inputs.live else None
        self._held_out_ids = inputs.evaluation_set.crop_ids
        self._earlier_travel = artifacts.travel(installation, inputs.live)

    def choose_old_share(self, trials: Mapping[float, Mapping[int, Vectors]]) -> float:
        """Choose a fusion weight from the held-out crops' embeddings under each, usual first."""
        live_vectors = self._live.embed(self._held_out_ids) if self._live else {}
        people = self._inputs.evaluation_set.among(live_vectors, *trials.values())
        if sum(map(len, people.score(live_vectors).values())) < self._settings.gate_min_people:
            return next(iter(trials))
        people = people.without_aliases(live_vectors, *trials.values())
        live = people.score(live_vectors)

        def remembers(scores: SiteScores) -> bool:
            sites = {site: self._by_labels(site, scores, live) for site in self._inputs.other_sites}
            return gates.remembers(sites, self._settings).passed is not False

        return fusion.choose({share: people.score(v) for share, v in trials.items()}, remembers)

    def judge(self, graphs: Graphs, parity_files: Sequence[bytes]) -> Judgement:
        candidate = Contestant(self._installation, graphs.embedder, None, self._report)
        live = self._live
        vectors = candidate.embed(self._held_out_ids)
        live_vectors = live.embed(self._held_out_ids) if live else vectors
        people = self._inputs.evaluation_set.among(vectors, live_vectors)
        people = people.without_aliases(vectors, live_vectors)
        scores, results = people.score(vectors), people.answer(vectors)

        tonights = self._learn_travel_times(live or candidate)
        travel = TravelTimes({**self._earlier_travel.links, **tonights.links})
        comparisons: list[Comparison] = []
        if live:
            improves, comparisons = self._improves(candidate, live, people, travel)
            compared = [
                improves,
                self._remembers(candidate, live, people, travel),
                self._latency(candidate, live, parity_files),
            ]
        else:
            names: list[gates.Name] = ["improves", "remembers", "latency"]
            compared = [Gate(name=name, passed=None, detail=gates.FIRST_RELEASE) for name in names]
        index = Gate(name="index", passed=None, detail="Not measured until it is about to go live.")
        return Judgement(
            gates=[graphs.parity, *compared, index],
            site_scores={
                site: float(each.mean())
                for site, each in scores.items()
                if len(each) >= self._settings.gate_min_people
            },
            camera_scores=query_changes.by_camera(results),
            query_changes=query_changes.largest(people.answer(live_vectors), results),
            calibration=people.calibrate(vectors) if graphs.parity.passed else {},
            travel=travel,
            camera_checks=self._check_cameras(live) if live else {},
            comparisons=comparisons if graphs.parity.passed else [],
        )

    @cached_property
    def _tonight(self) -> list[Stretch]:
        return [self._inputs.stretches[site] for site in sorted(self._inputs.sites)]

    def _learn_travel_times(self, model: Contestant) -> TravelTimes:
        """The live release learns them if there is one, so that no candidate sets its own test."""
        links: dict[tuple[int, int], Link] = {}
        for stretch in self._tonight:
            dated = [crop.crop_id for crop in stretch.surveyed_crops if crop.captured_at]
            links |= stretch.learn_travel_times(model.embed(dated)).links
        return TravelTimes(links)

    def _improves(
        self, candidate: Contestant, live: Contestant, people: EvaluationSet, travel: TravelTimes
    ) -> tuple[Gate, list[Comparison]]:
        inputs, evidence = self._inputs, []
        held_out = [e.crop_id for e in people.held_out().examples if e.site in inputs.sites]
        seen = 2 * len(inputs.trained_on.intersection(held_out)) > len(held_out)
        for other in (live, *self._load(inputs.baselines.overall)):
            present = people.among(other.embed(self._held_out_ids))
            new, old = (
                gates.pooled(present.score(model.embed(self._held_out_ids)), inputs.sites)
                for model in (candidate, other)
            )
            evidence += gates.from_labels(new - old, other.id, self._settings, seen_by_other=seen)
            for stretch in self._tonight:
                evidence += _by_times(stretch, travel, candidate, other)

        gate = gates.improves(evidence, live.id, _LABEL_OR_PROMOTE, self._settings)
        disagreement, comparisons = None, list[Comparison]()
        stretch = max(self._tonight, key=lambda stretch: len(stretch.judged))
        if gate.passed is None and stretch.judged:
            crop_ids = [crop.crop_id for crop in stretch.one_crop_of_each]
            if found := disagreements.find(
                stretch, candidate.embed(crop_ids), live.embed(crop_ids)
            ):
                disagreement, comparisons = found
                gate = gates.improves(evidence, live.id, gates.ANSWER_QUESTIONS, self._settings)
        reserve = sum(len(stretch.judged) for stretch in self._tonight)
        update = {"reserve": reserve, "disagreement": disagreement}
        return gate.model_copy(update=update), comparisons

    def _remembers(
        self, candidate: Contestant, live: Contestant, people: EvaluationSet, travel: TravelTimes
    ) -> Gate:
        new, old = (people.score(model.embed(self._held_out_ids)) for model in (candidate, live))
        sites = {site: self._by_labels(site, new, old) for site in self._inputs.other_sites}
        for name, site in sites.items():
            if stretch := self._inputs.stretches.get(name):
                found = _by_times(stretch, travel, candidate, live)
                (site.against_best if stretch.seen_by_live else site.against_live).extend(found)
                for baseline in self._load(self._inputs.baselines.by_site.get(name)):
                    site.against_best.extend(_by_times(stretch, travel, candidate, baseline))
        return gates.remembers(sites, self._settings)

    def _load(self, baseline: Release | None) -> list[Contestant]:
        """Load a baseline only when its turn comes, since there may be one for every site."""
        return [Contestant.of(self._installation, baseline, self._report)] if baseline else []

    def _by_labels(self, site: str, candidate: SiteScores, live: SiteScores) -> EarlierSite:
        if self._live is None or len(candidate.get(site, ())) < self._settings.gate_min_people:
            return EarlierSite([], [])
        record = max(self._inputs.best_scores.get(site, 0), live[site].mean())
        return EarlierSite(
            against_live=[Evidence.of_people(candidate[site] - live[site], self._live.id)],
            against_best=[Evidence.of_people(candidate[site] - record, self._live.id)],
        )

    def _latency(self, candidate: Contestant, live: Contestant, files: Sequence[bytes]) -> Gate:
        new, old = candidate.embedder, live.embedder
        if self._inputs.teacher is None or (new.precision, new.size) != (old.precision, old.size):
            detail = "Not measured: the live release has other weights, precision or input size."
            return Gate(name="latency", passed=None, detail=detail)
        pictures = [images.decode(data) for data in files[:_LATENCY_CROPS]]
        return gates.latency(new, old, pictures, self._settings)

    def _check_cameras(self, live: Contestant) -> dict[int, CameraCheck]:
        new, earlier = self._inputs.drift_samples
        vectors = live.embed([crop.crop_id for crop in (*new, *earlier)])
        # Only the newest tracks count, or those from before a jump would outvote them.
        lately = Stretch([], [[crop] for crop in new]).learn_travel_times(vectors)
        return CameraCheck.of_each(
            camera_checks.drifts(new, earlier, vectors),
            camera_checks.clock_jumps(self._earlier_travel, lately),
        )


_LABEL_OR_PROMOTE = (
    "Send capture times with the crops, or label more people in two cameras each, in a batch that "
    "no update has taken yet. An admin may also promote the release."
)


def _by_times(
    stretch: Stretch, travel: TravelTimes, candidate: Contestant, other: Contestant
) -> list[Evidence]:
    crops = stretch.judged_crops
    if not travel.joins({crop.camera_id for crop in crops if crop.captured_at}):
        return []
    new, old = (model.embed([crop.crop_id for crop in crops]) for model in (candidate, other))
    found = on_time.compare(stretch, travel, new, old, other.id)
    return [found] if found else []
