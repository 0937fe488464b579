"""Choose how much of the live release's weights a candidate keeps."""

from collections.abc import Callable, Mapping

import numpy as np

from spred_reid.indexer.metrics import bounds
from spred_reid.service.holdout import SiteScores

OLD_SHARES = [0.5, 0.35, 0.65]
"""The shares that are tried. The first is usually the best."""


def choose(
    tried: Mapping[float, SiteScores], remembers: Callable[[SiteScores], bool], confidence: float
) -> float:
    """The best mean over sites among the shares that remember; the largest when none does.

    A few dozen people cannot tell close shares apart, so an earlier share yields only to one that
    is better with that confidence.
    """
    chosen, *others = [share for share in tried if remembers(tried[share])] or [max(tried)]
    for share in others:
        gains = [tried[share][site] - tried[chosen][site] for site in tried[share]]
        sites_weigh_alike = np.concatenate([gain / len(gain) for gain in gains])
        if bounds(sites_weigh_alike, confidence)[0] > 0:
            chosen = share
    return chosen
