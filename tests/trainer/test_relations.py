"""Relations on made-up features: 14 values for a person, and two for the camera."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from spred_reid.indexer import metrics
from spred_reid.trainer.active_learning import relations
from spred_reid.trainer.active_learning.suggestions import Groups
from spred_reid.trainer.job import UNKNOWN


def sightings(people, each):
    person, camera = (
        torch.arange(people).repeat_interleave(2 * each),
        torch.arange(2 * people * each),
    )
    camera = camera // each % 2
    clean = torch.cat([normalize(torch.randn(people, 14))[person], torch.eye(2)[camera]], dim=1)
    return normalize(clean + 0.1 * torch.randn_like(clean)).double(), person, camera


@pytest.fixture(params=range(3))
def problem(request):
    """Clusters 2p and 2p + 1 are person p under the two cameras."""
    torch.manual_seed(request.param)
    vectors, person, camera = sightings(20, 4)
    return relations.Problem(vectors, 2 * person + camera, *sightings(10, 2))


def even(count=40):
    return 0.9 * torch.eye(count).double() + 0.1 / count


def mean_average_precision(matrix):
    vectors, person, camera = sightings(50, 2)
    test = metrics.LabelledEmbeddings(
        normalize(vectors @ matrix.T).numpy(), person.numpy(), camera.numpy()
    )
    return metrics.score(test, test).average_precision.mean()


def true_and_false_links(found):
    pairs, _ = relations.links(found, torch.arange(40) % 2, 0.2)
    true = int((pairs[:, 0] // 2 == pairs[:, 1] // 2).sum())
    return true, len(pairs) - true


def test_the_gradient_agrees_with_finite_differences(problem):
    start, matrix = even(), torch.eye(16).double()
    gradient = problem.relation_gradient(start, matrix)
    for entry in [(0, 0), (0, 1), (7, 22), (39, 3)]:
        nudge = torch.zeros_like(start)
        nudge[entry] = 1e-4
        up, down = (
            problem.labelled_loss(problem.look_ahead(start + sign * nudge, matrix))
            for sign in (1, -1)
        )
        assert gradient[entry].item() == pytest.approx((up - down).item() / 2e-4, rel=1e-4)


def test_the_labels_reward_links_between_one_persons_cameras(problem):
    found, matrix = problem.solve(even(), steps=100)
    true, false = true_and_false_links(found)
    assert (true >= 14, false <= 1) == (True, True)
    assert mean_average_precision(matrix) > 95
    assert found.min() >= 0
    assert found.sum(dim=1).numpy() == pytest.approx(1)


def test_without_reward_nothing_is_related(problem):
    found, matrix = problem.solve(even(), steps=100, reward=0)
    assert torch.allclose(found, even())
    assert mean_average_precision(matrix) < 70


def test_shuffled_labels_find_no_true_links(problem):
    shuffled = replace(problem, person_ids=problem.person_ids[torch.randperm(40)])
    assert true_and_false_links(shuffled.solve(even(), steps=100)[0])[0] <= 2


def test_people_seen_by_one_camera_are_not_linked(problem):
    person, camera = problem.clusters // 2, problem.clusters % 2
    kept = camera == person % 2
    found, matrix = replace(
        problem, unlabelled=problem.unlabelled[kept], clusters=person[kept]
    ).solve(even(20), steps=100)
    assert len(relations.links(found, torch.arange(20) % 2, 0.2)[0]) == 0
    assert mean_average_precision(matrix) > 95


def test_links_name_tracks_and_need_a_person_labelled_in_two_cameras():
    torch.manual_seed(0)
    vectors, person, camera = (part.numpy() for part in sightings(30, 4))
    features = normalize(torch.from_numpy(vectors[:, :14]).float())  # as if trained
    labels = np.where(person < 10, person, UNKNOWN)
    clusters = np.where(person < 10, UNKNOWN, 2 * person + camera)

    pairs, strengths = Groups.of(features, clusters, labels, camera).links()

    assert np.equal(*person[pairs].T).sum() >= max(18, len(pairs) - 3)
    assert np.not_equal(*camera[pairs].T).all()
    assert min(strengths) >= 0.05
    assert Groups.of(features, clusters, np.where(camera, UNKNOWN, labels), camera) is None
