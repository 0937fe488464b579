"""Ranking, verdicts and routes, on simulated sites."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from spred_reid.common.progress import Meter, quiet
from spred_reid.indexer import metrics
from spred_reid.indexer.context import route, time_calibration, verdict
from spred_reid.indexer.context.profile import Profile
from spred_reid.indexer.context.ranking import Search, Site
from spred_reid.indexer.context.scoring import NOWHERE, Subject
from spred_reid.indexer.index import EVERYTHING, Filter
from spred_reid.indexer.indexes.local import LocalIndex
from spred_reid.indexer.travel import TrackTimes
from spred_reid.service.evaluation.default_search import DefaultSearch
from walks import walks

SITE = walks(people=150)
WHO = SITE.person.repeat(2)


def mean_average_precision(gallery, people=WHO, *, with_time=False, cosine=False):
    """Ask with new pictures of the first camera's tracks."""
    queries = SITE.crops(seed=1)[::8]
    asked, stored = (
        metrics.LabelledEmbeddings(rows.vectors.astype(np.float32), who, rows.camera_ids)
        for rows, who in ((queries, WHO[::8]), (gallery, people))
    )
    search = DefaultSearch(replace(gallery, crop_ids=np.arange(len(gallery))))
    scores = None if cosine else search.scores(queries, Meter(quiet, "", 1), with_time=with_time)
    return metrics.score(asked, stored, scores).average_precision.mean()


def test_context_beats_cosine_and_time_beats_a_photo():
    gallery = SITE.crops()
    cosine, photo = (mean_average_precision(gallery, cosine=plain) for plain in (True, False))
    assert cosine + 15 < photo < mean_average_precision(gallery, with_time=True) - 3


def test_where_each_person_is_seen_once_it_is_no_worse_than_cosine():
    once = np.flatnonzero(SITE.crops().camera_ids == 2)[::2]
    gallery = replace(SITE.crops()[once], times=np.full(len(once), np.nan), track_keys=-1 - once)
    assert Profile.fit(gallery).neighbour_weight == 0
    cosine, default = (mean_average_precision(gallery, WHO[once], cosine=c) for c in (True, False))
    assert default > cosine - 1


def test_tracks_that_change_person_cost_little():
    gallery = SITE.crops()
    keys = np.where(gallery.track_keys % 21 == 0, gallery.track_keys - 8, gallery.track_keys)
    switched = mean_average_precision(replace(gallery, track_keys=keys), with_time=True)
    assert switched > mean_average_precision(gallery, with_time=True) - 2


def test_shuffled_times_count_as_none():
    gallery = SITE.crops()
    shuffled = np.random.default_rng(0).permutation(SITE.times.starts).repeat(2)
    scores = [
        mean_average_precision(replace(gallery, times=times), with_time=True)
        for times in (shuffled, shuffled * np.nan)
    ]
    assert scores[0] == scores[1]


def indexed(rows):
    index = LocalIndex(rows.vectors.shape[1])
    index.add([rows])
    return index, Site("site", [1, 2, 3, 4], Profile.fit(rows))


def subject_of(rows, *, with_time=True, **known):
    seen = TrackTimes(rows.camera_ids, rows.times, rows.times) if with_time else NOWHERE
    return Subject(rows.vectors.astype(np.float32), seen, **known)


def test_one_wrong_frame_neither_buries_its_track_nor_lifts_it():
    rows = SITE.crops(spread=0.6, frames=5)
    rows.vectors[[7, 207]] = rows.vectors[[207, 7]]  # in tracks of persons 0 and 10
    index, site = indexed(rows)
    ranked = Search(index, [site], subject_of(rows[:1]), 20).in_context
    assert set(ranked.rows.crop_ids[:20]) == {*range(20), 207} - {7}
    assert ranked.basis(list(ranked.rows.crop_ids).index(8))[0] == "track"


def test_long_tracks_do_not_crowd_the_others_out():
    rows = walks(people=30).crops(spread=0.6, frames=150)
    index, site = indexed(rows)
    ranked = Search(index, [site], subject_of(rows[:1]), 10).in_context.best_of_each_track()
    assert set(ranked.rows.track_keys[:4]) == {1, 2, 3, 4}
    assert len(ranked.rows) > 20


def test_a_filter_hides_results_but_changes_no_score_of_the_best():
    index, site = indexed(SITE.crops())
    subject = subject_of(SITE.crops(seed=1)[:1])
    every, some = (
        Search(index, [site], subject, 10, only).in_context for only in (EVERYTHING, Filter([3]))
    )
    assert set(some.rows.camera_ids) == {3}
    assert some.scores[:2] == pytest.approx(every.scores[every.rows.camera_ids == 3][:2], abs=0.01)


@cache
def calibrated():
    """Every other person is left out of the gallery."""
    site = walks(people=240)
    rows, fresh = site.crops(spread=0.8), site.crops(spread=0.8, seed=1)
    stored = site.person.repeat(2) % 2 == 0
    index, bare = indexed(rows[stored])
    cohort, space = rows[stored][::2], bare.profile.space
    fitted = time_calibration.calibrate(
        rows[stored], stored.sum(), bare.profile, cohort, Meter(quiet, "", 1)
    )
    whitened = space.whiten(space.centre(cohort.vectors.astype(np.float32), cohort.camera_ids))
    return index, replace(bare, cohort=whitened, by_times=fitted), fresh[stored], fresh[~stored]


def matches(rows, pictures=1, only=EVERYTHING, rate=0.05, *, with_time):
    index, site, *_ = calibrated()
    asked = (rows[start : start + 2 * pictures : 2] for start in range(0, len(rows), 8))
    searches = (
        Search(index, [site], subject_of(some, with_time=with_time or pictures > 1), 1, only)
        for some in asked
    )
    return np.array([verdict.decide(search, rate).verdict == "match" for search in searches])


@pytest.mark.parametrize("with_time", [False, True])
def test_with_no_labels_the_present_are_found_and_the_absent_seldom_are(with_time):
    *_, present, absent = calibrated()
    assert matches(present, only=Filter([2, 3, 4]), with_time=with_time).mean() > 0.8
    assert matches(absent, with_time=with_time).mean() <= 0.075


def test_neither_a_filter_nor_more_pictures_make_false_matches_likelier():
    absent = calibrated()[-1]
    loose = matches(absent, rate=0.4, with_time=True)
    assert loose.any()
    assert matches(absent, only=Filter([2]), rate=0.4, with_time=True).mean() <= loose.mean()
    assert matches(absent, pictures=4, rate=0.4, with_time=True).mean() <= loose.mean()


def test_someone_is_still_found_from_a_picture_of_another_day():
    present = calibrated()[2]
    assert matches(replace(present, times=present.times - 86400), with_time=True).mean() > 0.7


def test_a_site_whose_times_say_nothing_is_not_calibrated():
    rows = replace(SITE.crops(), times=np.random.default_rng(0).permutation(SITE.crops().times))
    index, site = indexed(rows)
    meter = Meter(quiet, "", 1)
    assert time_calibration.calibrate(rows, len(rows), site.profile, rows[::2], meter) is None
    decision = verdict.decide(Search(index, [site], subject_of(rows[:1]), 1), 0.01)
    assert (decision.verdict, decision.uncalibrated) == ("uncalibrated", ["site"])


def traced(index, site, subject):
    scoring = Search(index, [site], subject, 0).scorings[site]
    sightings = scoring.sightings
    found = route.trace(scoring, np.ones(len(sightings), np.bool_), 0.5).sightings
    return set(sightings.frames.track_keys[np.isin(sightings.of_frame, found)].tolist())


def test_routes_are_mostly_right_and_mostly_whole():
    index, site = indexed(SITE.crops(spread=0.8))
    queries, right, found = SITE.crops(spread=0.8, seed=1), 0, 0
    for person in range(60):
        keys = traced(index, site, subject_of(queries[8 * person : 8 * person + 1]))
        right, found = right + sum(SITE.person[k - 1] == person for k in keys), found + len(keys)
    assert (right / found > 0.9, right / 240 > 0.8) == (True, True)


def test_a_twin_is_left_out_if_seen_elsewhere_at_once_or_ticked_wrong():
    rows = SITE.crops(spread=0.5)
    rows.vectors[80:88] = rows.vectors[:8]  # Person 10 dresses as person 0 does.
    index, site = indexed(rows)
    own, twins = {1, 2, 3, 4}, {41, 42, 43, 44}
    assert traced(index, site, subject_of(rows[:1], with_time=False)) == own | twins
    assert traced(index, site, subject_of(rows[:1], right=rows[:1], wrong=rows[80:81])) == own

    rows.times[86:88] = rows.times[:2]
    index, site = indexed(rows)
    assert traced(index, site, subject_of(rows[:1], right=rows[:1])) & {1, 44} == {1}
