from collections import Counter

import numpy as np
import torch

from spred_reid.indexer.arrays import unit
from spred_reid.trainer.active_learning import questions
from spred_reid.trainer.job import UNKNOWN
from support import unit_rows


def night(people=60):
    rng = np.random.default_rng(0)
    person, camera = np.arange(people).repeat(12), np.tile(np.arange(4), 3 * people)
    features = unit(unit_rows(rng, people, 48)[person] + 0.5 * unit_rows(rng, len(person), 48))
    return torch.tensor(features), person, camera, rng


def test_the_first_questions_find_the_clusterings_mistakes():
    features, person, camera, rng = night()
    classes = person.copy()
    halved = (person < 5) & (camera > 1)
    classes[halved] = 60 + person[halved]
    classes[(person == 58) & (camera == 0)] = 10  # strangers in another's cluster
    classes[(person == 59) & (camera == 0)] = 11
    classes[((person == 10) | (person == 11)) & (camera == 0)] = UNKNOWN

    asked = questions.choose(features, classes, camera, [(200, 201)], rng)
    joins, splits = ([(a, b) for a, b, k in asked if k == kind] for kind in ("join", "split"))
    assert sorted((person[a], person[b]) for a, b in joins[:5]) == [(n, n) for n in range(5)]
    assert sorted((person[a], person[b]) for a, b in splits[:2]) == [(10, 58), (11, 59)]
    assert all(camera[a] != camera[b] for a, b, _ in asked)
    assert len({(a, b) for a, b, _ in asked}) == len(asked)
    assert (200, 201, "link") in asked
    assert Counter(kind for *_, kind in asked[:50])["random"] >= 10


def test_one_camera_leaves_nothing_to_ask():
    features, person, camera, rng = night(people=2)
    assert questions.choose(features, person, 0 * camera, [], rng) == []


def test_three_people_in_one_cluster_are_parted_by_the_first_two_splits():
    features, person, camera, rng = night()
    asked = questions.choose(features, np.maximum(person - 2, 0), camera, [], rng)
    first, second = [{person[a], person[b]} for a, b, kind in asked if kind == "split"][:2]
    assert (len(first), len(second), first | second) == (2, 2, {0, 1, 2})
