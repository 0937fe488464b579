"""Choose how much of the live release's weights a candidate keeps."""

from collections.abc import Callable, Mapping

import numpy as np

from spred_reid.indexer.metrics import bounds
from spred_reid.service.evaluation.holdout import SiteScores

_USUAL = (0.5, 0.75)
_STEP = 0.15
_CONFIDENCE = 0.95


def shares_to_try(other_sites: int) -> list[float]:
    """The likeliest first: that which weighs tonight like each site that must be remembered."""
    usual = float(np.clip(other_sites / (other_sites + 1), *_USUAL))
    return [round(usual + step, 2) for step in (0, -_STEP, _STEP)]


def choose(tried: Mapping[float, SiteScores], remembers: Callable[[SiteScores], bool]) -> float:
    """The best mean over sites among the shares that remember; the largest when none does.

    A few dozen people cannot tell close shares apart, so an earlier share yields only to one that
    is surely better.
    """
    chosen, *others = [share for share in tried if remembers(tried[share])] or [max(tried)]
    for share in others:
        gains = [tried[share][site] - tried[chosen][site] for site in tried[share]]
        sites_weigh_alike = np.concatenate([gain / len(gain) for gain in gains])
        if bounds(sites_weigh_alike, _CONFIDENCE)[0] > 0:
            chosen = share
    return chosen
