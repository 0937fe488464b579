"""Put the crops that earlier updates learned from, and that are still stored, to further use."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, islice, zip_longest

from sqlalchemy import Connection

from spred_reid.catalog import cameras, examples
from spred_reid.catalog.releases import Release
from spred_reid.service.evaluation.stretches import (
    Stretch,
    Track,
    middle,
    newest_first,
    survey_size,
    tracks_of,
)

_REPLAYED, _REMEMBERED = 4000, 500  # tracks in all, and tracks of each site


def read(connection: Connection, lineage: Sequence[Release]) -> dict[str, list[Track]]:
    """Return each site's newest tracks that the live release's weights have learned from."""
    teachers: list[int] = []
    for release in lineage:
        teachers.append(release.id)
        if release.teacher_id is None:
            break
    found = {}
    for site, count in Counter(camera.site for camera in cameras.every(connection)).items():
        most = max(_REPLAYED, survey_size(count)) + _REMEMBERED
        if crops := examples.learned(connection, teachers, site, most):
            found[site] = newest_first(tracks_of(crops))
    return found


def to_remember_by(earlier: Sequence[Track], reserve: Sequence[Track]) -> Stretch:
    """Choose the tracks on which to judge a site that sent nothing tonight.

    Its last reserve is best, since no release has trained on that.
    """
    if reserve:
        return Stretch.of(reserve[:_REMEMBERED], earlier, seen_by_live=False)
    count = min(_REMEMBERED, len(earlier) // 3)
    return Stretch.of(earlier[:count], earlier[count:], seen_by_live=True)


def to_replay(earlier: Mapping[str, Sequence[Track]], judged: Collection[int]) -> list[int]:
    """Take one crop of each track, from the sites in turn, except those that the gates judge by.

    The live release has learned from every one, so an erasure of any already taints what follows.
    """
    each_site = (
        [middle(t).crop_id for t in tracks if not t[0].held_out and t[0].track_key not in judged]
        for tracks in earlier.values()
    )
    return sorted(islice(filter(None, chain(*zip_longest(*each_site))), _REPLAYED))
