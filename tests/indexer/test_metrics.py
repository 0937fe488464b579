import numpy as np
import pytest

from spred_reid.indexer.context.label_calibration import calibrate
from spred_reid.indexer.metrics import LabelledEmbeddings, bounds, score
from support import unit_rows


def sightings(vectors, *who_and_where):
    return LabelledEmbeddings(np.array(vectors, np.float32), *np.array(who_and_where).T)


def test_the_cross_camera_rule_by_hand():
    gallery = sightings(np.eye(5), (7, 1), (0, 2), (7, 2), (3, 1), (7, 3))
    queries = sightings([[5, 4, 3, 2, 1], [1, 1, 1, 5, 1], [1, 1, 1, 5, 1]], (7, 1), (3, 2), (3, 1))
    scores = score(queries, gallery)
    assert scores.average_precision.tolist() == [50, 100]  # the third query is skipped
    assert scores.rank1.tolist() == [0, 100]
    assert (scores.average_precision.mean(), scores.rank1.mean()) == (75, 50)


@pytest.mark.parametrize("value", [1, np.nan])
def test_identical_vectors_get_no_credit_from_the_order_of_the_gallery(value):
    gallery = sightings(np.full((10, 2), value), *[(person, 2) for person in range(10)])
    assert score(sightings([[1, 0]], (0, 1)), gallery).average_precision.tolist() == [10]


def test_bounds_match_the_normal_approximation():
    values = np.random.default_rng(0).normal(5, 10, 400)
    margin = 1.645 * values.std() / 20
    assert bounds(values, 0.95) == pytest.approx(
        values.mean() + np.array([-1, 1]) * margin, abs=0.1
    )


def strangers(rng, people):
    ids = np.arange(people)
    return LabelledEmbeddings(unit_rows(rng, people, 64), ids, ids)


def test_too_few_people_are_uncalibrated():
    assert calibrate(strangers(np.random.default_rng(0), 29)) is None


@pytest.mark.parametrize("searched", [100, 5000])
def test_the_false_match_rate_per_query_holds_beyond_the_pairs_seen(searched):
    rng = np.random.default_rng(0)
    threshold = calibrate(strangers(rng, 200)).threshold(0.05, searched)
    best = (unit_rows(rng, 4000, 64) @ unit_rows(rng, searched, 64).T).max(axis=1)
    rate = np.mean(best >= threshold.score)
    assert 0.01 < rate <= 0.05
    assert threshold.rate_interval[0] < rate < threshold.rate_interval[1]
