"""How far the best sightings stand out from what the subject's pictures find by chance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from spred_reid.indexer.arrays import Floats, Mask, Vectors, unit
from spred_reid.indexer.context.scoring import SAME_CAMERA, Scoring

_BACKGROUND = slice(10, 50)  # the places in the cohort, by likeness, that lookalikes take
_BACKGROUND_WEIGHT = 0.45
_LONE_FRAME = 0.5  # One frame is noisier than the mean of many, so it is less like anything.
_UNCONFIRMED = 1  # what a sighting loses for having no second to bear it out


@dataclass(frozen=True)
class Standings:
    """The evidence that each of a site's S sightings shows the subject."""

    by_looks: Floats
    with_time: Floats | None
    """None unless the subject's time says something at this site."""

    @classmethod
    def of(cls, scoring: Scoring, cohort: Vectors) -> Self:
        """`cohort` is a fixed sample of the site's tracks, so no filter changes a standing.

        Several pictures get the mean of what each would, which is no higher for a stranger.
        """
        sightings, pool, pictures = scoring.sightings, scoring.pool, scoring.pictures
        # A sighting is blended with its neighbours, but never with the subject's own pictures.
        others = scoring.relations.shares[1:, 1:] * ~scoring.right[pool]
        itself = np.eye(len(pool))
        blend = itself + scoring.profile.neighbour_weight * (others - itself)
        likeness = sightings.vectors @ pictures.mean(axis=0)
        likeness[pool] = unit(blend.astype(np.float32) @ sightings.vectors[pool]) @ pictures.mean(0)
        background = -np.sort(-(pictures @ cohort.T))[:, _BACKGROUND].mean()
        by_looks = (likeness - _BACKGROUND_WEIGHT * background) / scoring.profile.spread
        by_looks += _LONE_FRAME / sightings.lengths - SAME_CAMERA * scoring.own_camera
        return cls(by_looks, by_looks + scoring.timing if scoring.timing.any() else None)


def best(standings: Floats, among: Mask) -> float:
    """The two best sightings' mean, or somewhat less than the best alone if that is more."""
    first, second = -np.sort(np.append(-standings[among], [np.inf, np.inf]))[:2]
    return float(max((first + second) / 2, first - _UNCONFIRMED))
