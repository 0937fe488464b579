import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import normalize

from spred_reid.trainer.job import UNKNOWN, Job
from spred_reid.trainer.pseudo_labels import assignment, clustering
from spred_reid.trainer.pseudo_labels.constraints import Constraints
from spred_reid.trainer.pseudo_labels.jaccard import Neighbours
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


def assign(features, clusters, labels, held_out=()):
    held = np.isin(np.arange(len(features)), held_out)
    return assignment.assign(features, np.array(clusters), np.array(labels), held).tolist()


def constraints(person_ids, held_out=(), track_ids=None, **pairs):
    rows = list(range(len(person_ids)))
    held = [row in held_out for row in rows]
    return Constraints.of(
        Job(rows, track_ids or rows, [1] * len(rows), person_ids, held, "tiny", **pairs)
    )


@pytest.mark.parametrize("longest", [1, 3])
def test_sparse_jaccard_agrees_with_the_definition_at_any_length(longest):
    features = crowd(10, 6, spread=1.5)[0] * torch.linspace(1, longest, 60)[:, None]
    cosine = (features @ features.T).double().numpy()
    order = torch.cdist(features, features).argsort().numpy()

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

    neighbours = Neighbours.of(features, np.zeros(60, int))
    expected = np.take_along_axis(1 - shared / (2 - shared), neighbours.rows.numpy(), axis=1)
    assert neighbours.jaccard_distances(k1=10, k2=3).numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("each", [3, 9, 25])
def test_clustering_finds_people_however_many_crops_each_has(each):
    features, person = crowd(30, each)
    clusters = clustering.cluster(features, np.zeros(len(person), int))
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


def test_a_name_and_the_hold_out_spread_along_tracks_and_same_pairs():
    told = constraints(
        [7, 7, _, _, 8, _], [4], [1, 1, 2, 3, 4, 5], same_tracks=[[1, 2], [2, 3], [4, 5]]
    )
    assert told.track_of.tolist() == [0, 0, 1, 2, 3, 4]
    assert told.labels.tolist() == [0, 0, 0, _, _]
    assert told.held_out.tolist() == [False, False, False, True, True]


def test_same_pairs_that_contradict_identities_are_ignored():
    told = constraints([7, _, 8], same_tracks=[[0, 1], [1, 2]])
    assert (told.labels.tolist(), len(set(told.bundles))) == ([0, _, 1], 3)


def test_a_same_pair_joins_clusters_and_outliers():
    told = constraints([_] * 8, same_tracks=[[1, 2], [4, 3], [5, 6]])
    assert told.link(np.array([0, 0, 1, 1, _, _, _, _])).tolist() == [0, 0, 0, 0, 0, 1, 1, _]


def test_a_different_pair_divides_a_class_and_the_labelled_side_stays():
    told = constraints([_, _, 7, _], different_tracks=[[0, 2]])
    assert told.honour(at_angles(0.0, 5, 30, 25), np.zeros(4, int)).tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(("each", "alone"), [(2, True), (12, False)])
def test_a_track_that_matches_none_is_a_person_only_where_people_leave_few(each, alone):
    features = torch.cat([crowd(20, each, spread=0.2)[0], crowd(1, 1, seed=9)[0]])
    tracks = list(range(len(features))) * 2
    told = constraints([_] * len(tracks), track_ids=tracks)
    classes = assignment.from_clusters(features, told, told.labels)
    assert (classes[-1] not in [*classes[:-1], UNKNOWN]) == alone


@settings(max_examples=40)
@given(st.integers(0, 1000), st.integers(2, 12), st.floats(0, 1), st.integers(0, 30))
def test_labels_always_win_and_held_out_tracks_never_train(seed, people, share, questions):
    rng = np.random.default_rng(seed)
    features, person = crowd(people, 5, spread=2, seed=seed)
    truth = rng.permutation(person)  # at odds with every cluster
    labels = np.where(rng.random(len(person)) < share, truth, UNKNOWN)
    asked = np.array([rng.choice(len(truth), 2, replace=False) for _q in range(questions)], int)
    asked = asked.reshape(-1, 2)
    same, different = asked[np.equal(*truth[asked].T)], asked[np.not_equal(*truth[asked].T)]
    told = constraints(
        labels.tolist(),
        np.flatnonzero(labels == 0),
        same_tracks=same.tolist(),
        different_tracks=different.tolist(),
    )

    classes = assignment.from_clusters(features, told, told.labels)

    labelled = labels > 0
    assert (classes[told.held_out] == UNKNOWN).all()
    assert (classes[labelled] != UNKNOWN).all()
    pairs = set(zip(classes[labelled], labels[labelled], strict=True))
    assert len(pairs) == len(set(classes[labelled])) == len(set(labels[labelled]))
    assert np.equal(*classes[same].T).all()
    assert all(first != second or first == UNKNOWN for first, second in classes[different])


def test_automatic_names_join_tracks_and_part_nobody_until_an_answer_does():
    features, person = crowd(12, 12)
    named = np.full(len(person), _)
    named[[0, 1, 2, 3, 12, 24]] = [7, 7, 8, 8, 9, 9]

    def classes(**told):
        return assignment.from_clusters(
            features, constraints(named.tolist(), **told), named * 0 + _
        )

    assert len(set(classes()[:12])) == 2
    found = classes(unnamed_ids=[7, 8, 9])
    assert (len(set(found[:12])), len(set(found[12:36])), len(set(found))) == (1, 1, 11)
    parted = classes(unnamed_ids=[7, 8, 9], different_tracks=[[1, 2]])
    assert parted[0] == parted[1] != parted[2] == parted[3]


def test_earlier_held_out_people_bar_their_own_clusters_and_not_their_lookalikes():
    features, person = crowd(12, 12)
    noise = torch.from_numpy(unit_rows(np.random.default_rng(1), 11, 64))
    returning, lookalikes = features[:12].mean(dim=0)[None], features[12::12] + 0.5 * noise
    features = normalize(torch.cat([features, returning, lookalikes]))
    guests, people = list(range(144, 156)), [_] * 144 + list(range(12))

    def barred(**told):
        known = constraints(people, held_out=guests, **told)
        classes = assignment.from_clusters(features, known, known.labels)
        return set(person[classes[:144] == _])

    assert len(barred()) > 6
    assert barred(earlier_tracks=guests) == {0}


def test_of_equally_separated_clusterings_the_finest_is_kept(monkeypatch):
    rng, person = np.random.default_rng(0), np.arange(60).repeat(6)
    alike = unit_rows(rng, 30, 64)[person // 2] + 1.2 * unit_rows(rng, 60, 64)[person]
    features = normalize(torch.from_numpy(alike + 0.8 * unit_rows(rng, 360, 64)))
    assert clustering.cluster(features, np.arange(360) % 6).max() + 1 == 60
    monkeypatch.setattr(clustering, "_LEEWAY", 0)
    assert clustering.cluster(features, np.arange(360) % 6).max() + 1 < 55
