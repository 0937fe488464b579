"""Lay out the pages' charts. Positions are percentages of the width and the height."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil, cos, floor, sin, tau

from spred_reid.service.gallery.camera_map import CameraMap, Way
from spred_reid.service.gallery.search import Match
from spred_reid.service.releases.reports import ReleaseView

_MOST_DRAWN, _WAYS_DRAWN = 16, 2  # cameras, and ways out of each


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


@dataclass(frozen=True)
class Ring:
    places: dict[str, complex]
    """Each camera's, with the width as the real part."""
    arrows: list[tuple[complex, complex, Way]]


def camera_ring(found: CameraMap) -> Ring | None:
    """Seat the cameras in a circle, each beside the one that it most often leads to."""
    leaving, ways = Counter[str](), []
    for way in found.ways:
        leaving[way.start] += 1
        ways += [way] if leaving[way.start] <= _WAYS_DRAWN else []
    left = list(dict.fromkeys(name for way in ways for name in (way.start, way.end)))
    if len(left) > _MOST_DRAWN:
        return None
    seated = [left.pop(0)]
    while left:
        beside = (n for w in ways if seated[-1] in {w.start, w.end} for n in (w.start, w.end))
        seated.append(next((name for name in beside if name in left), left[0]))
        left.remove(seated[-1])
    turns = {name: tau * number / len(seated) for number, name in enumerate(seated)}
    places = {name: complex(50 - 38 * cos(t), 50 - 42 * sin(t)) for name, t in turns.items()}
    arrows = []
    for way in ways:
        start, end = places[way.start], places[way.end]
        along = (end - start) / abs(end - start)
        # It stops short of both names, and keeps to one side, since another may come back.
        arrows.append((start + (7 + 2j) * along, end - (7 - 2j) * along, way))
    return Ring(places, arrows)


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
