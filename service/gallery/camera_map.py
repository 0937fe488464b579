"""Show what has been learned of how people move between cameras."""

import numpy as np
from pydantic import BaseModel

from spred_reid.catalog import cameras, profiles, releases
from spred_reid.indexer.context.profile import Profile
from spred_reid.indexer.travel import TravelTimes
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts

_LEAST_SHARE = 0.15  # of the people who pass between two cameras, for a direction to be shown


class Way(BaseModel):
    start: str
    end: str
    seconds: int
    """The usual time, allowing for a clock that is off."""
    matches: int
    """How many pairs of tracks it rests on."""


class CameraMap(BaseModel):
    site: str
    ways: list[Way]
    """The best supported first."""
    clock_offsets: dict[str, int]
    """By how many seconds each camera's clock is ahead, if by over ten minutes either way."""


def maps(installation: Installation) -> list[CameraMap]:
    """Give a map for each of the caller's sites at which the live release knows any way."""
    names: dict[str, dict[int, str]] = {}
    with installation.database.read() as connection:
        if (live := releases.live(connection)) is None:
            return []
        for camera in cameras.every(connection):
            names.setdefault(camera.site, {})[camera.id] = camera.name
        fitted = profiles.of_release(connection, live.id)
        stored = {site: profiles.contents(connection, one.id)[0] for site, one in fitted.items()}
    trained, found = artifacts.travel(installation, live), []
    for site, own in names.items():
        arrays = stored.get(site)
        found.append(_map(site, own, Profile.from_bytes(arrays).travel if arrays else trained))
    return [one for one in found if one.ways]


def _map(site: str, names: dict[int, str], travel: TravelTimes) -> CameraMap:
    travel = travel.among(names)
    ways = [
        Way(start=names[start], end=names[end], seconds=round(np.median(taken)), matches=len(taken))
        for (one, other), gaps in travel.walks.items()
        for start, end, taken in ((one, other, gaps[gaps >= 0]), (other, one, -gaps[gaps < 0]))
        if len(taken) >= _LEAST_SHARE * len(gaps)
    ]
    return CameraMap(
        site=site,
        ways=sorted(ways, key=lambda way: -way.matches),
        clock_offsets={names[i]: round(seconds) for i, seconds in travel.clock_offsets.items()},
    )
