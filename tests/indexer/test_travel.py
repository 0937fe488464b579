"""Travel times, learned on simulated sites."""

import numpy as np
import pytest

from spred_reid.indexer.travel import ON_TIME, TrackTimes, TravelTimes
from walks import walks


def on_time_rates(travel, site):
    """Of tracks in neighbouring cameras: those of one person, and those of strangers."""
    first = np.flatnonzero(np.diff(site.person) == 0)
    stranger = np.random.default_rng(0).permutation(site.person.max() + 1)[site.person[first]]
    others = (
        site.person.searchsorted(stranger) + first - site.person.searchsorted(site.person[first])
    )
    return [
        np.mean(travel.log_odds(site.times, first, rows + 1) > ON_TIME) for rows in (first, others)
    ]


@pytest.mark.parametrize(
    "site",
    [
        walks(),
        walks(offsets={1: -3 * 3600, 2: 86400 * 365}),
        walks(jump=(1, 1500)),
        walks(people=3000, hours=24 * 30),
        walks(people=6000, cameras=100, hours=48),
    ],
    ids=["plain", "clocks that are off", "a clock that jumps", "a month", "a hundred cameras"],
)
def test_a_persons_own_gaps_are_on_time_and_a_strangers_are_not(site):
    own, strangers = on_time_rates(TravelTimes.fit(site.vectors(), site.times), site)
    assert own > 0.85
    assert strangers < 0.05


@pytest.mark.parametrize("seed", range(5))
def test_times_that_say_nothing_count_for_nothing(seed):
    site = walks(seed=seed)
    shuffled = np.random.default_rng(seed).permutation(site.times.starts)
    for starts in (shuffled, np.zeros_like(shuffled), shuffled * np.nan, shuffled // 7200 * 7200):
        times = TrackTimes(site.times.camera_ids, starts, starts)
        assert TravelTimes.fit(site.vectors(), times).links == {}


def test_undated_tracks_are_neither_helped_nor_hindered():
    site = walks()
    site.times.starts[::5] = site.times.ends[::5] = np.nan
    travel, rows = TravelTimes.fit(site.vectors(), site.times), np.arange(len(site.person))
    odds = travel.log_odds(site.times, rows[:, None], rows)
    assert odds.max() > ON_TIME
    assert not odds[::5].any()
    assert np.array_equal(odds, odds.T)


def test_a_stored_table_gives_the_same_odds():
    site = walks()
    travel, rows = TravelTimes.fit(site.vectors(), site.times), np.arange(200)
    loaded = TravelTimes.from_bytes(travel.to_bytes())
    assert np.array_equal(*(t.log_odds(site.times, rows[:, None], rows) for t in (travel, loaded)))


def test_only_tracks_that_overlap_in_one_camera_are_concurrent():
    starts = np.array([0, 5, 5, 10, np.nan])
    times = TrackTimes(np.array([1, 1, 2, 1, 1]), starts, starts + 10)
    assert times.concurrent(np.zeros(5, int), np.arange(5)).tolist() == [0, 1, 0, 0, 0]


def test_a_known_link_stays_only_while_a_few_new_tracks_keep_to_it():
    site = walks()
    known, few = TravelTimes.fit(site.vectors(), site.times), site.person < 6
    vectors, times = site.vectors(spread=0.5)[few], site.times[few]
    assert TravelTimes.fit(vectors, times).links == {}
    assert {(0, 1), (1, 2), (2, 3)} <= TravelTimes.fit(vectors, times, known).links.keys()
    late = times.starts + 900 * times.camera_ids
    assert TravelTimes.fit(vectors, TrackTimes(times.camera_ids, late, late), known).links == {}


def test_only_a_clock_that_is_off_is_named():
    plain, off = (
        TravelTimes.fit(site.vectors(), site.times) for site in (walks(), walks(offsets={1: -3000}))
    )
    assert plain.clock_offsets == {}
    assert off.clock_offsets == {1: pytest.approx(-3000, abs=120)}
