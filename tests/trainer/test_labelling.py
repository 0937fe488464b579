import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import normalize

from spred_reid.trainer import clustering, labelling
from spred_reid.trainer.job import UNKNOWN
from support import unit_rows

_ = UNKNOWN


def crowd(people, each, spread=0.5, seed=0):
    rng = np.random.default_rng(seed)
    person = np.arange(people).repeat(each)
    rows = unit_rows(rng, people, 64)[person] + spread * unit_rows(rng, len(person), 64)
    return normalize(torch.from_numpy(rows)), person


def at_angles(*degrees):
    radians = torch.tensor(degrees).deg2rad()
    return torch.stack([radians.cos(), radians.sin()], dim=1)


def assign(features, clusters, taught, held_out=()):
    held = np.isin(np.arange(len(features)), held_out)
    return labelling.assign(features, np.array(clusters), np.array(taught), held).tolist()


def test_sparse_jaccard_agrees_with_the_definition():
    features, _person = crowd(10, 6, spread=1.5)
    cosine = (features @ features.T).double().numpy()
    order = np.argsort(-cosine, axis=1)

    def mutual(i, k):
        return {j for j in order[i, :k] if i in order[j, :k]}

    weights = np.zeros_like(cosine)
    for i in range(60):
        close = (mutual(j, 6) for j in mutual(i, 10))
        agreeing = [m for m in close if 3 * len(m & mutual(i, 10)) > 2 * len(m)]
        expanded = list(mutual(i, 10).union(*agreeing))
        weights[i, expanded] = np.exp(2 * cosine[i, expanded])
    weights = (weights / weights.sum(axis=1, keepdims=True))[order[:, :3]].mean(axis=1)
    shared = np.minimum(weights[:, None], weights[None]).sum(axis=2)

    neighbours = clustering.nearest_neighbours(features)
    expected = np.take_along_axis(1 - shared / (2 - shared), neighbours.rows, axis=1)
    assert clustering.jaccard_distances(neighbours, k1=10, k2=3) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("each", [3, 9, 25])
def test_clustering_finds_people_however_many_crops_each_has(each):
    features, person = crowd(30, each)
    clusters = clustering.cluster(features)
    assert len(set(clusters)) == len(set(zip(clusters, person, strict=True))) == 30


def test_a_label_names_its_cluster_and_joins_that_persons_clusters():
    features = at_angles(0.0, 5, 90, 95, 180, 185)
    assert assign(features, [0, 0, 1, 1, 2, 2], [0, _, 0, _, _, _]) == [0, 0, 0, 0, 1, 1]


def test_a_cluster_with_two_people_is_split_between_them():
    assert assign(at_angles(0.0, 30, 5, 25), [0, 0, 0, 0], [0, 1, _, _]) == [0, 1, 0, 1]


def test_a_cluster_that_a_held_out_crop_falls_into_never_trains():
    features = at_angles(0.0, 5, 10, 90, 95)
    classes = assign(features, [0, 0, 0, 1, 1], [_, _, 0, _, _], held_out=[0])
    assert classes == [_, _, 0, 1, 1]


def test_leftovers_are_adopted_only_when_nearly_everyone_is_labelled():
    features = at_angles(0.0, 90, 180, 270, 10, 12, 100, 225)
    clusters = [0, 1, 2, 3, 4, 4, _, _]
    assert assign(features, clusters, [0, 1, 2, 3, _, _, _, _]) == [0, 1, 2, 3, 0, 0, 1, _]
    assert assign(features, clusters, [0, 1, _, _, _, _, _, _]) == [0, 1, 2, 3, 4, 4, _, _]


@settings(max_examples=30)
@given(st.integers(0, 1000), st.integers(2, 12), st.floats(0, 1), st.integers(1, 3))
def test_labels_always_win_and_held_out_crops_never_train(seed, people, share, cameras):
    rng = np.random.default_rng(seed)
    features, person = crowd(people, 5, spread=2, seed=seed)
    labels = np.where(rng.random(len(person)) < share, rng.permutation(person), UNKNOWN)
    crops = labelling.Crops(rng.integers(cameras, size=len(person)), labels, labels == 0)

    classes = labelling.from_clusters(features, crops, labelling.from_labels(crops))

    taught = labels > 0
    assert (classes[crops.held_out] == UNKNOWN).all()
    assert (classes[taught] != UNKNOWN).all()
    pairs = set(zip(classes[taught], labels[taught], strict=True))
    assert len(pairs) == len(set(classes[taught])) == len(set(labels[taught]))
