"""Lay out the pages' charts. Positions are percentages of the width and the height."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil, floor

from spred_reid.service.gallery.search import Match
from spred_reid.service.releases.reports import ReleaseView


@dataclass(frozen=True)
class Timeline:
    ticks: list[tuple[float, datetime]]
    lanes: dict[tuple[str, str], list[tuple[float, float, Match]]]
    """For each site and camera, where each track starts and ends."""
    duration: timedelta


@dataclass(frozen=True)
class Plot:
    across: list[tuple[float, ReleaseView]]
    up: list[tuple[float, int]]
    lines: dict[str, list[tuple[float, float, float]]]
    """For each site, each point's place and its mAP."""


def timeline(matches: Sequence[Match]) -> Timeline | None:
    spans = [
        (match.span.first_at, match.span.last_at, match)
        for match in matches
        if match.span and match.span.first_at and match.span.last_at
    ]
    if not spans:
        return None
    spans.sort(key=lambda span: span[0])
    start = spans[0][0]
    duration = max(max(last for _, last, _ in spans) - start, timedelta(minutes=1))
    lanes = defaultdict(list)
    for first, last, match in spans:
        place = 100 * (first - start) / duration, 100 * (last - start) / duration
        lanes[match.site, match.camera].append((*place, match))
    return Timeline([(25 * n, start + duration * n / 4) for n in range(5)], lanes, duration)


def accuracy(releases: Sequence[ReleaseView]) -> Plot | None:
    scored = [release for release in releases if release.site_scores]
    if not scored:
        return None
    scores = [score for release in scored for score in release.site_scores.values()]
    high = min(100, 10 * ceil(max(scores) / 10 + 0.1))
    low = max(0, min(high - 20, 10 * floor(min(scores) / 10 - 0.1)))

    def height(score: float) -> float:
        return 100 * (high - score) / (high - low)

    across = [(100 * (n + 0.5) / len(scored), release) for n, release in enumerate(scored)]
    lines = defaultdict(list)
    for x, release in across:
        for site, score in release.site_scores.items():
            lines[site].append((x, height(score), score))
    return Plot(across, [(height(tick), tick) for tick in range(low, high + 1, 10)], lines)
