"""Rank the crops of one site or several, each site by its own profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from typing import Literal, NamedTuple

import numpy as np

from spred_reid.indexer.arrays import Floats, Ids, Mask, Vectors, unit
from spred_reid.indexer.context import nearby
from spred_reid.indexer.context.label_calibration import LabelCalibration
from spred_reid.indexer.context.profile import Profile
from spred_reid.indexer.context.scoring import Scoring, Subject, beneath
from spred_reid.indexer.context.sightings import Sightings
from spred_reid.indexer.context.time_calibration import TimeCalibration
from spred_reid.indexer.index import EVERYTHING, Filter, Index, Rows

Basis = Literal["track", "neighbours", "time"]
_BASES: tuple[Basis, ...] = ("track", "neighbours", "time")
_WORTH_SAYING = 0.3  # of the site's spread


@dataclass(frozen=True, eq=False)
class Site:
    """All that a release knows of one site."""

    name: str
    camera_ids: Sequence[int]
    profile: Profile | None = None
    cohort: Vectors | None = None
    by_times: TimeCalibration | None = None
    by_labels: LabelCalibration | None = None

    def has(self, rows: Rows) -> Mask:
        return Filter(self.camera_ids).admits(rows)


class Ranked(NamedTuple):
    """N crops, best first."""

    rows: Rows
    scores: Floats
    cosines: Floats
    helped: Mask
    """(N, 3) by its track, by its neighbours, and by its time."""

    def basis(self, place: int) -> list[Basis]:
        return [word for word, helps in zip(_BASES, self.helped[place], strict=True) if helps]

    def best_of_each_track(self) -> Ranked:
        return self.at(np.sort(np.unique(self.rows.track_keys, return_index=True)[1]))

    def at(self, places: Ids) -> Ranked:
        return Ranked(
            self.rows[places], self.scores[places], self.cosines[places], self.helped[places]
        )


class Search:
    def __init__(
        self,
        index: Index,
        sites: Sequence[Site],
        subject: Subject,
        wanted: int,
        only: Filter = EVERYTHING,
        scope: Filter = EVERYTHING,
    ) -> None:
        """Find `wanted` crops or more that pass `only`, and judge them among all of `scope`.

        A filter within the scope therefore hides results, but takes no evidence from the rest.
        """
        self.sites, self.subject, self.only, self._index = sites, subject, only, index
        self.hits, self._near = nearby.nearest(index, subject.vector, only, wanted)
        self.in_scope = self.hits.searched
        if only != scope:
            around, near = nearby.nearest(index, subject.vector, scope)
            self.in_scope, self._near = around.searched, near | self._near

    @cached_property
    def by_cosine(self) -> Ranked:
        rows = self.hits.rows
        cosines = self._cosines(rows)
        return _in_order(Ranked(rows, cosines, cosines, np.zeros((len(rows), 3), np.bool_)))

    @cached_property
    def in_context(self) -> Ranked:
        """Crops that lie further off than those that were judged follow them, by cosine."""
        if not (scorings := self.scorings.values()):
            return self.by_cosine
        rows = reduce(or_, [*(scoring.sightings.frames for scoring in scorings), self._frames])
        judged, rows = len(rows), rows | self.hits.rows
        cosines = self._cosines(rows)
        scores, helped, start = cosines.copy(), np.zeros((len(rows), 3), np.bool_), 0
        for scoring in scorings:
            sightings = scoring.sightings
            own = slice(start, start := start + len(sightings.frames))
            scores[own] = scoring.profile.spread * scoring.scores[sightings.of_frame]
            reasons = np.vstack([sightings.lengths > 1, scoring.gains > _WORTH_SAYING])
            helped[own] = reasons.T[sightings.of_frame]
        scores[judged:] = beneath(scores[judged:], scores[:judged].min())
        return _in_order(Ranked(rows, scores, cosines, helped), self.only.admits(rows))

    @cached_property
    def scorings(self) -> dict[Site, Scoring]:
        """For each site that has a profile, and any crop near the subject."""
        found = {}
        for site in self.sites:
            if site.profile and (own := site.has(self._frames)).any():
                sightings = Sightings.of(self._frames[own], site.profile.space)
                found[site] = Scoring(self.subject, sightings, site.profile)
        return found

    @cached_property
    def _frames(self) -> Rows:
        known = filter(None, (self.subject.right, self.subject.wrong))
        return nearby.with_their_tracks(self._index, reduce(or_, known, self._near))

    def _cosines(self, rows: Rows) -> Floats:
        # Rounding for storage changed the vectors' lengths.
        return np.asarray(unit(rows.vectors.astype(np.float32)) @ self.subject.vector, np.float64)


def _in_order(ranked: Ranked, kept: Mask | None = None) -> Ranked:
    order = np.lexsort((ranked.rows.crop_ids, -ranked.cosines, -ranked.scores))
    return ranked.at(order if kept is None else order[kept[order]])
