"""Pseudo-labels from tracks and time."""

import numpy as np
import torch
from torch.nn.functional import normalize

from spred_reid.trainer.job import UNKNOWN
from spred_reid.trainer.pseudo_labels import assignment, switches
from spred_reid.trainer.pseudo_labels.constraints import Constraints
from support import unit_rows
from trainer_support import job_for
from walks import walks


def constraints_of(site, times, **overrides):
    cameras = site.times.camera_ids.tolist()
    return Constraints.of(job_for(len(cameras), camera_ids=cameras, times=times, **overrides))


def label(site, times, **overrides):
    constraints, features = constraints_of(site, times, **overrides), site.vectors(spread=1.3)
    return assignment.from_clusters(torch.from_numpy(features), constraints, constraints.labels)


def pair_f1(classes, person):
    found = np.triu((classes[:, None] == classes) & (classes != UNKNOWN), k=1)
    true = np.triu(person[:, None] == person, k=1)
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def test_travel_times_make_better_pseudo_labels_and_shuffled_ones_change_nothing():
    site = walks()
    timed, plain = label(site, site.times.starts.tolist()), label(site, [])
    assert pair_f1(timed, site.person) > pair_f1(plain, site.person) + 0.15
    assert 240 <= timed.max() + 1 <= 360
    shuffled = np.random.default_rng(0).permutation(site.times.starts).tolist()
    assert np.array_equal(label(site, shuffled), plain)


def test_labels_overrule_the_times():
    site = walks()
    person_ids = [UNKNOWN] * len(site.person)
    person_ids[0], person_ids[1], person_ids[1000] = 7, 8, 7
    classes = label(site, site.times.starts.tolist(), person_ids=person_ids)
    assert classes[0] == classes[1000] != classes[1]


def test_lookalikes_whom_one_camera_saw_at_once_are_parted():
    job = job_for(
        8,
        track_ids=[0, 0, 1, 1, 2, 2, 3, 3],
        camera_ids=[1] * 4 + [2] * 4,
        times=[0, 9, 5, 12, 60, 61, 80, 81],
    )
    features = normalize(torch.tensor([[9.0, 1], [9, -1], [9, 2], [9, -2]]))
    parted = Constraints.of(job).part_concurrent(features, np.zeros(4, int))
    assert parted[0] == parted[2] != parted[1] == parted[3]


def find_switches(spread):
    """Each of 400 tracks has two frames, and in every twentieth the second shows someone else."""
    rng, owners = np.random.default_rng(0), np.arange(400).repeat(2)
    switched, shown = np.arange(400) % 20 == 0, owners.copy()
    shown[1::2] += 7 * switched
    frames = unit_rows(rng, 400, 64)[shown] + spread * unit_rows(rng, 800, 64)
    constraints = Constraints.of(job_for(800, track_ids=owners.tolist()))
    features = normalize(torch.from_numpy(frames))
    return switches.find(features, owners, constraints.labels, constraints), switched


def test_the_tracks_that_change_person_are_found():
    cut, switched = find_switches(spread=0.6)
    assert cut[switched].mean() >= 0.9
    assert not cut[~switched].any()


def test_a_network_that_cannot_tell_people_apart_cuts_few_tracks():
    assert find_switches(spread=100)[0].mean() <= 0.25
