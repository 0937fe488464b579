"""Choose what an update learns from and is judged by."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

from spred_reid.catalog import examples as stored_examples
from spred_reid.catalog import pairs, releases, set_aside
from spred_reid.catalog.examples import Example
from spred_reid.catalog.pairs import Pair
from spred_reid.catalog.releases import Known, Release
from spred_reid.catalog.tables import MAX_ID
from spred_reid.common.errors import InvalidInputError
from spred_reid.service.device import uses_gpu
from spred_reid.service.evaluation import camera_checks
from spred_reid.service.evaluation.holdout import EvaluationSet, grouped
from spred_reid.service.evaluation.stretches import Stretch, Track, spread_along, tracks_of
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings
from spred_reid.service.updates.inputs import earlier_crops, reserve
from spred_reid.service.updates.inputs.baselines import Baselines
from spred_reid.service.updates.inputs.reserve import History
from spred_reid.trainer.job import BackboneName

_CANDIDATES_PER_TRACK = 8  # of which the trainer keeps the few that differ most
_AMPLE_PEOPLE = 50  # held out at a site, which can then be judged with no reserve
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
    """Tracks that are over the cap, or that too many failed updates have tried."""
    fresh: int
    """The number of tracks that count towards having enough for an update."""
    set_aside: int
    """The number of crops that an admin or a rollback keeps out of training."""
    examples: list[Example]
    pairs: list[Pair]
    evaluation_set: EvaluationSet
    trained_on: set[int]
    """Held-out crops that the live release trained on, as they had no label then."""
    known: Known
    reserve: Mapping[str, Sequence[Track]]
    """Each site's pending tracks that are kept out of training, for the gates to judge by."""
    earlier: Mapping[str, Sequence[Track]]
    """Each site's newest tracks that the live release has learned from."""
    baselines: Baselines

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
        if self.examples and self.fresh >= self.settings.min_pending_crops:
            return None
        shortage = (
            f"{self.fresh} crops are pending, counting a track as one, and an update needs "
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
    def other_sites(self) -> set[str]:
        """Those that sent nothing to train on tonight, and have crops to be remembered by."""
        labelled = {example.site for example in self.evaluation_set.examples}
        return (labelled | self.earlier.keys()) - self.sites

    @cached_property
    def reserved_ids(self) -> list[int]:
        return [c.crop_id for tracks in self.reserve.values() for track in tracks for c in track]

    @cached_property
    def stretches(self) -> dict[str, Stretch]:
        """What each site is judged on without labels."""
        found = {
            site: earlier_crops.to_remember_by(tracks, self.reserve.get(site, ()))
            for site, tracks in self.earlier.items()
        }
        for site, tonight in grouped(tracks_of(self.examples), lambda t: t[0].site).items():
            # A track that new labels have made pending again is among both.
            others = {t[0].track_key: t for t in (*self.earlier.get(site, ()), *tonight)}
            judged = self.reserve.get(site, ())
            found[site] = Stretch.of(judged, list(others.values()), seen_by_live=False)
        return found

    @cached_property
    def replay_ids(self) -> list[int]:
        """The crops of other sites on which the teacher's embeddings are the targets."""
        if self.teacher is None or self.settings.recipe != "open":
            return []
        others = {site: tracks for site, tracks in self.earlier.items() if site not in self.sites}
        judged = {track[0].track_key for site in others for track in self.stretches[site].judged}
        return earlier_crops.to_replay(others, judged)

    @cached_property
    def drift_samples(self) -> tuple[list[Example], list[Example]]:
        """Some of each camera's new crops, and some of those that came before."""
        earlier = [track for site in sorted(self.sites) for track in self.earlier.get(site, ())]
        known = {track[0].track_key for track in earlier}
        new = [track for track in tracks_of(self.examples) if track[0].track_key not in known]
        new += [track for site in sorted(self.sites) for track in self.reserve.get(site, ())]
        return camera_checks.sample(new), camera_checks.sample(earlier)

    @cached_property
    def copied_ids(self) -> list[int]:
        """Every crop that the update's working folder may hold."""
        return sorted({*self.taken_ids, *self.evaluation_set.crop_ids, *self.replay_ids})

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
        data = [self.examples, self.pairs, self.evaluation_set.examples, self.reserved_ids]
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
        lineage_ids = [release.id for release in lineage]
        pending = stored_examples.pending(connection, lineage_ids if teacher else [])
        pending = [example for example in pending if example.crop_id <= through]
        history = History.read(connection, lineage_ids, pending[0].crop_id if pending else MAX_ID)
        earlier, baselines = (
            earlier_crops.read(connection, lineage),
            Baselines.of(connection, lineage),
        )
        evaluation_set = EvaluationSet.choose(
            e for e in stored_examples.labelled(connection) if e.crop_id <= through
        )
        trained_on = stored_examples.labelled_late(connection, lineage_ids)
        said = pairs.current(connection)
        aside = set_aside.count(connection)

    tracks = sorted(tracks_of(pending), key=lambda track: -max(track).crop_id)
    paired = {end for pair in said for end in (pair.first, pair.second)}
    by_news = grouped(tracks, lambda track: bool(track[0].identity) or track[0].track_key in paired)
    told, untold = by_news.get(True, []), by_news.get(False, [])
    if teacher:
        untold = reserve.without_old_pile(untold, history, settings.min_pending_crops)
    reserved = {
        site: reserve.choose(
            own, history, enough_labels=evaluation_set.people_across_cameras(site) >= _AMPLE_PEOPLE
        )
        for site, own in grouped(untold if live else [], lambda track: track[0].site).items()
    }
    reserved_keys = {track[0].track_key for own in reserved.values() for track in own}
    cap = settings.max_pending_crops or (200_000 if uses_gpu(settings, "torch") else 20_000)
    chosen = [track for track in told + untold if track[0].track_key not in reserved_keys][:cap]
    track_keys = {crops[0].track_key for crops in chosen}
    return Inputs(
        settings=settings,
        backbone=backbone,
        origin=teacher.origin if teacher else wanted,
        lineage=lineage,
        teacher=teacher,
        taken_ids=sorted(example.crop_id for crops in chosen for example in crops),
        left_pending=len(tracks) - len(reserved_keys) - len(chosen),
        fresh=len(told) + len(untold) - history.count_reserved(untold),
        set_aside=aside,
        examples=sorted(
            example for crops in chosen for example in spread_along(crops, _CANDIDATES_PER_TRACK)
        ),
        pairs=[pair for pair in said if {pair.first, pair.second} <= track_keys],
        evaluation_set=evaluation_set,
        trained_on=trained_on,
        known=known,
        reserve=reserved,
        earlier=earlier,
        baselines=baselines,
    )


def _digest(checkpoint: Path) -> str:
    try:
        with checkpoint.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InvalidInputError(
            f"Cannot read the checkpoint {checkpoint}: {error.strerror}. Check the path."
        ) from error
