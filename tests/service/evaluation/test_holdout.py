import numpy as np
import pytest

from spred_reid.catalog.examples import Example
from spred_reid.indexer.arrays import unit
from spred_reid.indexer.context.label_calibration import LabelCalibration
from spred_reid.service.evaluation.holdout import EvaluationSet
from support import unit_rows

PEOPLE, ALIASES = 40, 3


def labelled(*, automatic):
    """Two crops to a name. The last few names are second ones for the first few people."""
    return EvaluationSet(
        [
            Example(2 * name + camera, "a", camera, None, name, f"p{name}", True, automatic)
            for name in range(PEOPLE + ALIASES)
            for camera in (0, 1)
        ]
    )


def model(seed, *, confuses=()):
    rng = np.random.default_rng(seed)
    people = unit_rows(rng, PEOPLE, 64)
    people[list(confuses)] = people[-1]
    noise = np.r_[rng.uniform(0.4, 0.8, PEOPLE), [0.4] * ALIASES]
    noise[:ALIASES] = 0.4
    crops = people[np.arange(PEOPLE + ALIASES) % PEOPLE].repeat(2, axis=0)
    return dict(enumerate(unit(crops + noise.repeat(2)[:, None] * unit_rows(rng, len(crops), 64))))


@pytest.mark.parametrize("seed", range(5))
def test_second_automatic_names_sway_neither_the_threshold_nor_the_score(seed):
    evaluation_set, vectors = labelled(automatic=True), model(seed)
    truth, kept = (
        EvaluationSet(evaluation_set.examples[: 2 * PEOPLE]),
        evaluation_set.without_aliases(vectors),
    )
    swayed, right = (
        LabelCalibration(**fitted).threshold(0.01, 15_000).score
        for people in (evaluation_set, truth)
        for fitted in people.calibrate(vectors).values()
    )

    assert kept == truth
    assert swayed > right + 0.1
    assert evaluation_set.score(vectors)["a"].mean() < kept.score(vectors)["a"].mean()


def test_names_that_people_chose_are_taken_to_differ():
    evaluation_set = labelled(automatic=False)
    assert evaluation_set.without_aliases(model(0)) == evaluation_set


def test_a_candidate_cannot_excuse_its_own_confusions():
    live, candidate = model(0), model(0, confuses=range(10, 20))
    kept = labelled(automatic=True).without_aliases(candidate, live)
    assert len(kept.examples) == 2 * PEOPLE
    assert kept.score(candidate)["a"].mean() < kept.score(live)["a"].mean() - 10
