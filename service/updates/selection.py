"""Choose what an update learns from and is judged by."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from spred_reid.catalog import examples as stored_examples
from spred_reid.catalog import pairs, releases, set_aside
from spred_reid.catalog.examples import Example
from spred_reid.catalog.pairs import Pair
from spred_reid.catalog.releases import Known, Release
from spred_reid.catalog.tables import MAX_ID
from spred_reid.common.errors import InvalidInputError
from spred_reid.service.device import uses_gpu
from spred_reid.service.evaluation.holdout import EvaluationSet, grouped
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings
from spred_reid.trainer.job import BackboneName

_CANDIDATES_PER_TRACK = 8  # of which the trainer keeps the few that differ most
_TRAINING = {
    "recipe",
    "effort",
    "iterations",
    "learning_rate",
    "danet_iterations",
    "seed",
    "device",
}
_DECISIVE = _TRAINING | {name for name in Settings.model_fields if name.startswith("gate_")}


@dataclass(frozen=True)
class Inputs:
    settings: Settings
    """The installation's, with this update's options in place."""
    backbone: BackboneName
    origin: str | None
    """The digest of the user's checkpoint from which the weights descend, if they do."""
    lineage: list[Release]
    """The live release and its ancestors."""
    teacher: Release | None
    """The release whose weights are the starting point."""
    taken_ids: list[int]
    """The examples and the rest of their tracks, none of which will be pending again."""
    left_pending: int
    """Tracks over the cap."""
    set_aside: int
    """The number of crops that an admin or a rollback keeps out of training."""
    examples: list[Example]
    pairs: list[Pair]
    evaluation_set: EvaluationSet
    trained_on: set[int]
    """Held-out crops that the live release trained on, as they had no label then."""
    known: Known

    @property
    def live(self) -> Release | None:
        return self.lineage[0] if self.lineage else None

    @cached_property
    def tracks(self) -> list[Example]:
        """One example of each."""
        return list({example.track_key: example for example in self.examples}.values())

    @property
    def shortage(self) -> str | None:
        """Why there is too little to learn from, if there is."""
        if (pending := len(self.tracks) + self.left_pending) >= self.settings.min_pending_crops:
            return None
        shortage = (
            f"{pending} crops are pending, counting a track as one, and an update needs "
            f"{self.settings.min_pending_crops}. Upload more, or lower SPRED_MIN_PENDING_CROPS."
        )
        if self.set_aside:
            shortage += (
                f" {self.set_aside} crops are set aside: `spred-reid batches list` shows where, "
                "and `spred-reid batches let-in NAME` lets them train."
            )
        return shortage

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
        """Equal for two updates that would do the same work, given the time."""
        start = [self.live and self.live.id, self.teacher is None, self.backbone, self.origin]
        data = [self.examples, self.pairs, self.evaluation_set.examples]
        work = [start, data, self.settings.model_dump(include=_DECISIVE)]
        return hashlib.sha256(json.dumps(work).encode()).hexdigest()


def gather(installation: Installation, settings: Settings, *, through: int = MAX_ID) -> Inputs:
    """From the crops with ids up to `through`."""
    with installation.database.read() as connection:
        # Read first: a label that arrives during the rest then counts as new next time.
        known = Known(stored_examples.newest_label(connection), pairs.newest(connection))
        live = releases.live(connection)
        lineage = releases.lineage(connection, live)
        backbone = settings.backbone or cast(BackboneName, live.backbone if live else "small")
        wanted = _digest(settings.checkpoint) if settings.checkpoint else None
        follows = live and live.backbone == backbone and wanted in {None, live.origin}
        teacher = live if follows and not settings.afresh else None
        pending = stored_examples.pending(connection, [r.id for r in lineage] if teacher else [])
        evaluation_set = EvaluationSet.choose(
            e for e in stored_examples.labelled(connection) if e.crop_id <= through
        )
        trained_on = stored_examples.labelled_late(connection, [r.id for r in lineage])
        said = pairs.current(connection)
        aside = set_aside.count(connection)

    tracks = grouped((e for e in pending if e.crop_id <= through), lambda e: e.track_key)
    paired = {end for pair in said for end in (pair.first, pair.second)}
    ranked = sorted(
        tracks.values(),
        key=lambda crops: (
            crops[0].identity is None and crops[0].track_key not in paired,
            -crops[-1].crop_id,
        ),
    )
    chosen = ranked[
        : settings.max_pending_crops or (200_000 if uses_gpu(settings, "torch") else 20_000)
    ]
    track_keys = {crops[0].track_key for crops in chosen}
    return Inputs(
        settings=settings,
        backbone=backbone,
        origin=teacher.origin if teacher else wanted,
        lineage=lineage,
        teacher=teacher,
        taken_ids=sorted(example.crop_id for crops in chosen for example in crops),
        left_pending=len(ranked) - len(chosen),
        set_aside=aside,
        examples=sorted(example for crops in chosen for example in _spread_along(crops)),
        pairs=[pair for pair in said if {pair.first, pair.second} <= track_keys],
        evaluation_set=evaluation_set,
        trained_on=trained_on,
        known=known,
    )


def _spread_along(track: Sequence[Example]) -> Sequence[Example]:
    if len(track) <= _CANDIDATES_PER_TRACK:
        return track
    return [track[round(place)] for place in np.linspace(0, len(track) - 1, _CANDIDATES_PER_TRACK)]


def _digest(checkpoint: Path) -> str:
    try:
        with checkpoint.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InvalidInputError(
            f"Cannot read the checkpoint {checkpoint}: {error.strerror}. Check the path."
        ) from error
