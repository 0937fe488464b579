"""Decide which of a site's pending tracks are kept out of training, for the gates to judge by."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from sqlalchemy import Connection

from spred_reid.catalog import examples, releases
from spred_reid.service.evaluation.stretches import Track, newest_first

_SHARE = 0.3
_MOST_A_NIGHT, _MOST = 1000, 3000
_MOST_UNDATED = 400  # Without times the reserve only supplies questions, which need few tracks.
_FEWEST = 30


@dataclass(frozen=True)
class History:
    """What earlier updates did with the tracks that are pending, as sets of track keys."""

    learned: Collection[int]
    """The live release or an ancestor trained on these. New labels have made them pending again."""
    tried: Collection[int]
    """Only a release that did not go live trained on these."""
    last_tried: Collection[int]
    """The part of those that the newest release took."""
    reserved: Collection[int]
    """The newest release was judged on these."""
    undecided: bool
    """Whether that reserve was too small to decide."""

    @classmethod
    def read(cls, connection: Connection, lineage_ids: Collection[int], since: int) -> Self:
        """`since` is the id of the oldest pending crop."""
        newest = releases.newest(connection)
        last = {newest.id} if newest else set()
        others = set(releases.ids(connection)).difference(lineage_ids)
        learned = examples.tracks_taken(connection, lineage_ids, since)
        return cls(
            learned=learned,
            tried=examples.tracks_taken(connection, others, since) - learned,
            last_tried=examples.tracks_taken(connection, last & others, since),
            reserved=examples.tracks_reserved(connection, last, since),
            undecided=bool(newest and newest.id in others and newest.verdict == "unproven"),
        )

    def is_new(self, track: Track) -> bool:
        key = track[0].track_key
        return key not in self.learned and key not in self.tried and key not in self.reserved

    def count_reserved(self, tracks: Sequence[Track]) -> int:
        return sum(track[0].track_key in self.reserved for track in tracks)


def choose(tracks: Sequence[Track], history: History, *, enough_labels: bool) -> list[Track]:
    """Reserve the newest of one site's unlabelled tracks, on which no live release has trained.

    The last reserve goes into training as new tracks take its place, unless it could not decide.
    It then stays, so that the reserve grows from night to night until it can.
    """
    unseen = [track for track in tracks if track[0].track_key not in history.learned]
    dated = 2 * sum(track[0].captured_at is not None for track in unseen) > len(unseen)
    if enough_labels and not dated and not history.undecided:
        return []
    new, carried = sum(map(history.is_new, unseen)), history.count_reserved(unseen)
    tonight = min(round(_SHARE * new), _MOST_A_NIGHT)
    size = carried + tonight if history.undecided else max(tonight, carried - new)
    size = min(size, _MOST if dated else _MOST_UNDATED)
    return newest_first(unseen)[:size] if size >= _FEWEST else []


def without_old_pile(ranked: Sequence[Track], history: History, least_new: int) -> list[Track]:
    """Keep no more of the tracks that failed updates have tried than there are new ones.

    A run of failures then costs the same each night. With nothing new, as when an admin tries
    another option, the last update's tracks are taken again.
    """
    new = sum(map(history.is_new, ranked))
    tried = [key for track in ranked if (key := track[0].track_key) in history.tried]
    dropped = set(tried[new:]) if new >= least_new else set(tried).difference(history.last_tried)
    return [track for track in ranked if track[0].track_key not in dropped]
