"""Choose what an update learns from and is judged by."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from spred_reid.catalog import releases, training
from spred_reid.catalog.releases import Release
from spred_reid.catalog.training import Example
from spred_reid.service.device import uses_gpu
from spred_reid.service.holdout import Probes, grouped
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings

_CROPS_PER_TRACK = 4


@dataclass(frozen=True)
class Inputs:
    settings: Settings
    """The installation's, with this update's options in place."""
    lineage: list[Release]
    """The live release and its ancestors."""
    taken_ids: list[int]
    """The examples and the rest of their tracks, none of which will be pending again."""
    examples: list[Example]
    probes: Probes
    labels_through: int

    @property
    def live(self) -> Release | None:
        return self.lineage[0] if self.lineage else None

    @property
    def teacher(self) -> Release | None:
        """The release whose weights are the starting point."""
        return self.live if self.live and self.live.backbone == self.settings.backbone else None

    @cached_property
    def sites(self) -> set[str]:
        return {example.site for example in self.examples}

    @cached_property
    def best_scores(self) -> dict[str, float]:
        scores = sorted(
            (score, site) for r in self.lineage for site, score in r.site_scores.items()
        )
        return {site: score for score, site in scores}

    @cached_property
    def digest(self) -> str:
        """Equal for two updates that would do the same work."""
        unrelated = {"home", "timezone", "schedule", "max_upload_mib", "false_match_rate"}
        settings = self.settings.model_dump(exclude=unrelated)
        work = [self.live and self.live.id, self.examples, self.probes.examples, settings]
        return hashlib.sha256(json.dumps(work).encode()).hexdigest()


def gather(installation: Installation, settings: Settings) -> Inputs:
    with installation.database.read() as connection:
        # Read first: a label that arrives during the rest then counts as new next time.
        labels_through = training.newest_label(connection)
        lineage = releases.lineage(connection, releases.live(connection))
        afresh = not lineage or lineage[0].backbone != settings.backbone
        pending = training.pending(connection, [] if afresh else [r.id for r in lineage])
        probes = Probes.choose(training.labelled(connection))
    cap = settings.max_pending_crops or (200_000 if uses_gpu(settings) else 20_000)
    ranked = sorted(_thin_tracks(pending), key=lambda e: (e.identity is None, -e.crop_id))
    examples = sorted(ranked[:cap])
    sightings = {example.sighting for example in examples}
    return Inputs(
        settings=settings,
        lineage=lineage,
        taken_ids=[example.crop_id for example in pending if example.sighting in sightings],
        examples=examples,
        probes=probes,
        labels_through=labels_through,
    )


def _thin_tracks(examples: Sequence[Example]) -> list[Example]:
    """A few crops of each track, spread along it."""
    kept: list[Example] = []
    for crops in grouped(examples, lambda example: example.sighting).values():
        step = (len(crops) - 1) / (_CROPS_PER_TRACK - 1)
        kept += {crops[round(place * step)] for place in range(_CROPS_PER_TRACK)}
    return kept
