import numpy as np
import pytest

from spred_reid.catalog import identities
from spred_reid.catalog.examples import Example
from spred_reid.catalog.labels import HELD_OUT_SHARE
from spred_reid.common.names import draw
from spred_reid.service.evaluation import gates
from spred_reid.service.evaluation.holdout import EvaluationSet
from spred_reid.service.labels import labelling
from spred_reid.service.settings import Settings
from spred_reid.service.updates import fusion, selection
from support import noise, put, unit_rows

SETTINGS = Settings()
RNG = np.random.default_rng(0)
VECTORS = unit_rows(RNG, 64, 256)
LIVE = RNG.uniform(50, 90, 60)
WOBBLE = np.resize([-1.0, 1.0], 60)


def people(count, cameras=(1, 2)):
    pairs = [(person, camera) for person in range(count) for camera in cameras]
    return [
        Example(n, "a", camera, None, p, f"p{p}", draw("a", f"p{p}") < HELD_OUT_SHARE)
        for n, (p, camera) in enumerate(pairs, 1)
    ]


@pytest.mark.parametrize(
    ("served", "reference", "passed", "cause"),
    [
        (VECTORS, VECTORS, True, "1.0000"),
        (VECTORS[:, ::-1], VECTORS, False, "mean cosine"),
        (VECTORS[[0] * 64], VECTORS[[0] * 64], False, "collapsed"),
        (VECTORS * 0, VECTORS * 0, False, "collapsed"),
        (VECTORS * np.nan, VECTORS, False, "NaN"),
    ],
)
def test_parity(served, reference, passed, cause):
    gate = gates.parity(served, reference, "int8", SETTINGS)
    assert (gate.passed, cause in gate.detail) == (passed, True)


@pytest.mark.parametrize(
    ("change", "passed"),
    [(2 + WOBBLE, True), (0, False), (-0.1, False), (0.5 + 30 * WOBBLE, False)],
)
def test_improves_needs_a_rise_that_luck_does_not_explain(change, passed):
    gate = gates.improves({"a": LIVE + change}, {"a": LIVE}, ["a"], EvaluationSet([]), SETTINGS)
    assert gate.passed is passed


@pytest.mark.parametrize(("change", "passed"), [(2, True), (-1, None), (-9, False)])
def test_a_small_loss_on_crops_that_the_live_release_studied_decides_nothing(change, passed):
    evaluation_set, new = EvaluationSet.choose(people(200)), {"a": LIVE + change + WOBBLE}
    assert (
        gates.improves(
            new, {"a": LIVE}, ["a"], evaluation_set, SETTINGS, evaluation_set.crop_ids
        ).passed
        is passed
    )


def test_crops_count_as_studied_only_if_labelled_after_an_update_took_them(trained):
    assert selection.gather(trained, SETTINGS).trained_on == set()
    late, fresh = range(3, 600, 6), put(trained, {f"{n}.png": noise(n) for n in range(60)}).crop_ids
    labelling.add_labels(trained, {n: {"crop_id": n, "identity": f"x{n}"} for n in (*late, *fresh)})
    chosen = selection.gather(trained, SETTINGS)
    held_out = set(chosen.evaluation_set.held_out().crop_ids)
    assert held_out & set(fresh)
    assert chosen.trained_on == held_out & set(late) != set()


def test_one_camera_leaves_improves_unmeasured_and_names_the_cause():
    evaluation_set = EvaluationSet.choose(people(200, cameras=(1, 1)))
    scores = evaluation_set.score(
        {crop_id: VECTORS[crop_id % 64] for crop_id in evaluation_set.crop_ids}
    )
    gate = gates.improves(scores, scores, ["a"], evaluation_set, SETTINGS)
    assert gate.passed is None
    assert "of whom 0 are labelled in more than one camera" in gate.detail
    assert gates.verdict([gate], first=False) == "unproven"


@pytest.mark.parametrize(
    ("change", "best", "passed"),
    [(-4, 0, True), (-7 + WOBBLE, 0, False), (-7 + 30 * WOBBLE, 0, True), (-1, 90, False)],
)
def test_remembers_fails_only_on_a_confident_loss(change, best, passed):
    candidate, live = {"old": LIVE + change, "new": LIVE - 50}, {"old": LIVE, "new": LIVE}
    assert gates.remembers(candidate, live, ["new"], {"old": best}, SETTINGS).passed is passed


@pytest.mark.parametrize(
    ("gain", "least_kept", "chosen"),
    [(0.1 + 9 * WOBBLE, -3, 0.5), (8, -3, 0.35), (8, -1, 0.5), (8, 1, 0.65), (8, 9, 0.65)],
)
def test_fusion_takes_a_clearly_better_share_that_remembers(gain, least_kept, chosen):
    tried = {
        0.5: {"old": LIVE, "new": LIVE},
        0.35: {"old": LIVE - 2, "new": LIVE + 2 + gain},
        0.65: {"old": LIVE + 2, "new": LIVE - 5},
    }

    def remembers(scores):
        return (scores["old"] - LIVE).mean() > least_kept

    assert fusion.choose(tried, remembers) == chosen


def test_a_gate_that_cannot_be_measured_is_never_passed():
    few = {"old": LIVE[:9]}
    assert gates.remembers(few, few, ["new"], {}, SETTINGS).passed is None
    assert gates.index(0, 0, None, SETTINGS).passed is None


def test_index_fails_on_a_missing_vector_or_poor_recall():
    assert gates.index(9, 1, 1.0, SETTINGS).passed is False
    assert gates.index(9, 0, 0.9, SETTINGS).passed is False


@pytest.mark.parametrize(("cost", "passed"), [(1.4, True), (1.6, False)])
def test_latency_allows_half_as_much_again(monkeypatch, cost, passed):
    clock = [0.0]
    monkeypatch.setattr(gates.time, "thread_time", lambda: clock[0])

    class Model(float):
        def embed(self, picture):
            clock[0] += self

    assert gates.latency(Model(cost), Model(1), [None] * 5, SETTINGS).passed is passed


def test_about_fifteen_percent_are_held_out_and_the_choice_never_changes(empty):
    put(empty, {"a.png": noise(1)}, site="a")
    with empty.database.write() as connection:
        names = [identities.add(connection, 1, f"p{number}") for number in range(4000)]
        held = [name for name in names if identities.get(connection, "a", name).held_out]
    assert len(held) / 4000 == pytest.approx(0.15, abs=0.015)
    assert held[:4] == ["p10", "p31", "p36", "p40"]
