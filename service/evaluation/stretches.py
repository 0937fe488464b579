"""Stretches of a site's tracks on which releases can be compared with no labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from spred_reid.catalog.examples import Example
from spred_reid.indexer.arrays import Ids, Vectors
from spred_reid.indexer.travel import TrackTimes, TravelTimes
from spred_reid.service.evaluation.holdout import grouped

type Track = Sequence[Example]

_CROPS_PER_TRACK = 3
_SURVEYED_PER_CAMERA, _SURVEYED = 200, (1500, 20_000)


@dataclass(frozen=True)
class Stretch:
    """The newest tracks of one site, and a survey of those just before them."""

    judged: Sequence[Track]
    surveyed: Sequence[Track]
    """Travel times are learned from these, so that the judged tracks have no part in them."""
    seen_by_live: bool = False
    """Whether the live release trained on the judged tracks, which flatters it."""

    @classmethod
    def of(cls, judged: Sequence[Track], others: Sequence[Track], *, seen_by_live: bool) -> Self:
        cameras = len({track[0].camera_id for track in others})
        thinned = [spread_along(track, _CROPS_PER_TRACK) for track in judged]
        return cls(thinned, newest_first(others)[: survey_size(cameras)], seen_by_live)

    @property
    def judged_crops(self) -> list[Example]:
        return [crop for track in self.judged for crop in track]

    @property
    def surveyed_crops(self) -> list[Example]:
        return [middle(track) for track in self.surveyed]

    @property
    def one_crop_of_each(self) -> list[Example]:
        """Of the judged tracks, and then of the surveyed ones."""
        return [middle(track) for track in (*self.judged, *self.surveyed)]

    def learn_travel_times(self, vectors: Mapping[int, Vectors]) -> TravelTimes:
        tracks = [track for track in self.surveyed if middle(track).crop_id in vectors]
        embeddings = np.array([vectors[middle(track).crop_id] for track in tracks])
        return TravelTimes.fit(embeddings, times_of(tracks))


def survey_size(cameras: int) -> int:
    """Return how many tracks it takes to learn the travel times between that many cameras."""
    return int(np.clip(_SURVEYED_PER_CAMERA * cameras, *_SURVEYED))


def tracks_of(examples: Sequence[Example]) -> list[Track]:
    """Group crops by track, each in the order of capture."""
    tracks = grouped(examples, lambda example: example.track_key).values()
    return [sorted(crops, key=lambda crop: crop.captured_at or 0) for crops in tracks]


def newest_first(tracks: Sequence[Track]) -> list[Track]:
    """Order tracks so that any first part holds the same newest share of every camera's.

    Cameras' clocks may disagree by hours, so their times are never compared with each other.
    Undated tracks go by their order of arrival.
    """
    ages: dict[int, float] = {}
    for own in grouped(tracks, lambda track: track[0].camera_id).values():
        own.sort(key=lambda track: (track[0].captured_at or 0, track[0].crop_id), reverse=True)
        ages |= {track[0].crop_id: (place + 0.5) / len(own) for place, track in enumerate(own)}
    return sorted(tracks, key=lambda track: (ages[track[0].crop_id], -track[0].crop_id))


def middle(track: Track) -> Example:
    return track[len(track) // 2]


def spread_along(track: Track, most: int) -> Track:
    if len(track) <= most:
        return track
    return [track[round(place)] for place in np.linspace(0, len(track) - 1, most)]


def times_of(tracks: Sequence[Track]) -> TrackTimes:
    track_of: Ids = np.arange(len(tracks)).repeat([len(track) for track in tracks])
    captured = np.array([crop.captured_at for track in tracks for crop in track], float)
    return TrackTimes.of_crops(track_of, np.array([t[0].camera_id for t in tracks], int), captured)
