import numpy as np
import pytest

from spred_reid.catalog import identities
from spred_reid.catalog.examples import Example
from spred_reid.catalog.labels import HELD_OUT_SHARE
from spred_reid.common.names import draw
from spred_reid.service.evaluation import gates
from spred_reid.service.evaluation.evidence import Evidence
from spred_reid.service.evaluation.holdout import EvaluationSet
from spred_reid.service.labels import labelling
from spred_reid.service.settings import Settings
from spred_reid.service.updates.building import fusion
from spred_reid.service.updates.inputs import selection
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


def improves(*evidence):
    return gates.improves(evidence, 2, "Label more.", SETTINGS)


def found(change, error=1, against=2, source="times"):
    return Evidence(source=source, size=100, against=against, change=change, error=error)


@pytest.mark.parametrize(
    ("evidence", "passed"),
    [
        ([found(3)], True),
        ([found(-0.5)], True),
        ([found(-3)], False),
        ([found(0, error=6)], None),
        ([], None),
        ([found(-1), found(-3, against=1)], False),
        ([found(2), found(-3, against=1)], True),
        ([found(5, against=1)], None),
        ([found(0, error=3), found(0, error=3, source="labels")], True),
    ],
    ids=[
        "a gain",
        "within the margin",
        "a loss",
        "too unsure",
        "no evidence",
        "small losses that add up",
        "a sure gain on a live release that had fallen behind",
        "nothing on the live release",
        "two sources together",
    ],
)
def test_improves_asks_whether_the_candidate_is_surely_within_the_margin(evidence, passed):
    gate = improves(*evidence)
    assert gate.passed is passed
    assert ("Label more." in gate.detail) == (passed is None)


@pytest.mark.parametrize(("change", "passed"), [(2, True), (-3, None), (-9, False)])
def test_a_small_loss_on_crops_that_the_live_release_studied_decides_nothing(change, passed):
    evidence = gates.from_labels(change + WOBBLE, 2, SETTINGS, seen_by_other=True)
    assert improves(*evidence).passed is passed


def test_crops_count_as_studied_only_if_labelled_after_an_update_took_them(trained):
    assert selection.gather(trained, SETTINGS).trained_on == set()
    late, fresh = range(3, 600, 6), put(trained, {f"{n}.png": noise(n) for n in range(60)}).crop_ids
    labelling.add_labels(trained, {n: {"crop_id": n, "identity": f"x{n}"} for n in (*late, *fresh)})
    chosen = selection.gather(trained, SETTINGS)
    held_out = set(chosen.evaluation_set.held_out().crop_ids)
    assert held_out & set(fresh)
    assert chosen.trained_on == held_out & set(late) != set()


def test_people_in_one_camera_leave_the_release_unproven():
    evaluation_set = EvaluationSet.choose(people(200, cameras=(1, 1)))
    scores = evaluation_set.score({i: VECTORS[i % 64] for i in evaluation_set.crop_ids})
    gate = improves(
        *gates.from_labels(gates.pooled(scores, ["a"]), 2, SETTINGS, seen_by_other=False)
    )
    assert gates.verdict([gate], first=False) == "unproven"


@pytest.mark.parametrize(
    ("live", "best", "passed"),
    [
        (found(-4), -4, True),
        (found(-7), -7, False),
        (found(-7, 4), -7, True),
        (found(-1), -20, False),
    ],
)
def test_remembers_fails_only_on_a_confident_loss(live, best, passed):
    site = gates.EarlierSite([live], [found(best)])
    assert gates.remembers({"old": site}, SETTINGS).passed is passed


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
    assert gates.from_labels(LIVE[:9], 2, SETTINGS, seen_by_other=False) == []
    assert gates.remembers({"old": gates.EarlierSite([], [])}, SETTINGS).passed is None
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
