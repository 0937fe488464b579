"""Evidence from travel times, and what is noticed of the cameras, on simulated sites."""

from dataclasses import replace

import numpy as np
import pytest

from spred_reid.indexer.arrays import unit
from spred_reid.indexer.travel import TravelTimes
from spred_reid.service.evaluation import camera_checks, gates, on_time
from spred_reid.service.evaluation.camera_checks import CameraCheck
from spred_reid.service.evaluation.stretches import Stretch, newest_first
from spred_reid.service.settings import Settings
from support import unit_rows
from walks import walks


def by_id(vectors):
    return dict(enumerate(vectors, start=1))


def judge(site, spread, camera_bias=0):
    tracks, live = newest_first(site.tracks()), by_id(site.vectors(spread=1, seed=1))
    stretch = Stretch.of(tracks[:800], tracks[800:], seen_by_live=False)
    biases = camera_bias * unit_rows(np.random.default_rng(3), 4, 64)[site.times.camera_ids]
    candidate = by_id(unit(site.vectors(spread, seed=2) + biases))
    found = on_time.compare(stretch, stretch.learn_travel_times(live), candidate, live, against=1)
    return gates.improves([found] if found else [], 1, "", Settings()).passed


@pytest.mark.parametrize("faults", [{}, {"offsets": {2: -3200}}, {"jump": (1, 900)}])
@pytest.mark.parametrize(("spread", "passed"), [(0.8, True), (1, True), (1.2, False), (50, False)])
def test_a_worse_model_is_refused_and_an_equal_or_better_one_passes(faults, spread, passed):
    assert judge(walks(people=700, hours=8, **faults), spread) is passed


def test_a_model_that_prefers_the_querys_own_camera_is_refused():
    assert judge(walks(people=700, hours=8), spread=1, camera_bias=0.5) is False


def test_shuffled_times_prove_nothing():
    site = walks(people=700)
    shuffled = np.random.default_rng(0).permutation(site.times.starts)
    assert judge(replace(site, times=replace(site.times, starts=shuffled)), spread=0.5) is None


def test_the_newest_tracks_come_from_every_camera_whatever_its_clock_says():
    newest = newest_first(walks(offsets={2: -(10**6)}).tracks())[:100]
    assert np.bincount([track[0].camera_id for track in newest]).tolist() == [25] * 4


@pytest.mark.parametrize("offsets", [{}, {1: 1500}, {3: -3600}])
def test_a_clock_that_jumped_is_laid_to_its_own_camera(offsets):
    before, after = (
        TravelTimes.fit(s.vectors(), s.times) for s in (walks(), walks(offsets=offsets))
    )
    assert camera_checks.clock_jumps(before, after) == pytest.approx(offsets, abs=10)


def test_only_the_camera_whose_pictures_changed_has_drifted():
    site = walks()
    vectors, crops = site.vectors(), [track[0] for track in site.tracks()]
    moved = (site.times.camera_ids == 2) & (np.arange(len(crops)) >= 600)
    vectors[moved] = unit(vectors[moved] + 0.5 * unit_rows(np.random.default_rng(5), 64))
    drifts = camera_checks.drifts(crops[600:], crops[:600], by_id(vectors))
    checks = CameraCheck.of_each(drifts, {})
    assert {i: bool(check.concerns) for i, check in checks.items()} == {0: 0, 1: 0, 2: 1, 3: 0}
