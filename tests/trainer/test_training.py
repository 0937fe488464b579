import time
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch.nn.functional import normalize

from spred_reid.common.errors import DeclinedError, TrainingError
from spred_reid.trainer.data import sampler
from spred_reid.trainer.data.augment import augment
from spred_reid.trainer.engine import savepoint
from spred_reid.trainer.engine.plan import Plan
from spred_reid.trainer.job import UNKNOWN, Workspace
from spred_reid.trainer.methods.schedule import PATTERNS, rate_factor
from spred_reid.trainer.models.backbones import BACKBONES
from spred_reid.trainer.models.network import Network
from spred_reid.trainer.models.projection import Projection
from spred_reid.trainer.pseudo_labels.constraints import Constraints
from trainer_support import job_for, learn, two_labels_each


def plan_for(crops, **overrides):
    job = job_for(crops, **{"iterations": None} | overrides)
    return Plan(job, Constraints.of(job), torch.device("cpu"))


def test_the_seed_decides_the_weights(tmp_path, street):
    first, again = learn(tmp_path / "a", street), learn(tmp_path / "b", street)
    assert torch.equal(first, again)
    assert not torch.equal(first, learn(tmp_path / "c", street, seed=1))


@pytest.mark.parametrize("effort", ["quick", "full"])
def test_one_iteration_on_two_labelled_people_is_a_real_step(tmp_path, street, effort):
    labels = [1, 1, *[UNKNOWN] * 4, 2, 2, *[UNKNOWN] * 4]
    options = {"crops": 12, "person_ids": labels, "iterations": 1, "effort": effort}
    stepped = learn(tmp_path / "a", street, **options)
    assert not torch.allclose(
        stepped, learn(tmp_path / "b", street, learning_rate=1e-12, **options)
    )


def test_one_person_is_declined_with_the_counts(tmp_path, street):
    with pytest.raises(DeclinedError, match="1 people in 12 of 12 tracks"):
        learn(tmp_path, street, crops=12, person_ids=[1] * 12)


def test_spred_learns_right_labels_for_unlabelled_crops(tmp_path, street):
    truth, labelled = np.arange(240) // 6, np.arange(240) % 6 < 3
    labels = np.where(labelled, truth, UNKNOWN).tolist()
    options = {"recipe": "spred", "iterations": 300, "danet_iterations": 0}
    learn(tmp_path, street, 240, person_ids=labels, **options)
    found = np.load(Workspace(tmp_path).assignment)
    guessed = (found != UNKNOWN) & ~labelled
    assert guessed.sum() > 20
    assert np.mean(found[guessed] == truth[guessed]) > 0.8


def test_spred_declines_a_night_without_labels(tmp_path, street):
    with pytest.raises(DeclinedError, match="use the recipe `open`"):
        learn(tmp_path, street, recipe="spred")


@pytest.mark.parametrize("recipe", ["open", "spred"])
@pytest.mark.parametrize("done", [1, 2, 3])
def test_training_resumes_after_any_round(tmp_path, street, monkeypatch, recipe, done):
    def stop(text):
        if text.startswith(f"Round {done + 1}"):
            raise KeyboardInterrupt

    monkeypatch.setattr(savepoint, "_SHARE_OF_TIME", np.inf)
    options = {
        "recipe": recipe,
        "person_ids": two_labels_each(10),
        "iterations": 20,
        "danet_iterations": 0,
    }
    with pytest.raises(KeyboardInterrupt):
        learn(tmp_path / "a", street, note=stop, **options)
    notes = []
    resumed = learn(tmp_path / "a", street, note=notes.append, **options)
    assert f"Resuming after round {done}" in notes[1]
    assert torch.equal(resumed, learn(tmp_path / "b", street, **options))


def test_rounds_are_cut_when_the_deadline_draws_near(tmp_path, street, monkeypatch):
    notes = []
    monkeypatch.setattr(time, "time", lambda: 10**6 if len(notes) > 1 else 0)
    learn(tmp_path, street, note=notes.append, deadline=10**6, iterations=100)
    assert [note for note in notes if "deadline" in note] == [
        f"To meet the deadline, round {number} is cut to 0%." for number in (2, 3, 4, 5)
    ]


def test_a_deadline_leaves_time_for_labelling_and_for_the_gallery(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 0)
    half = plan_for(9000, gallery_crops=5000).seconds(0.02, training_share=0.5)
    plan = plan_for(9000, gallery_crops=5000, deadline=half)
    assert plan.share_that_fits(plan.schedule.rounds, 0.02) == pytest.approx(0.5)
    assert plan_for(9000, deadline=half).share_that_fits(plan.schedule.rounds, 0.02) > 0.51


def test_long_tracks_cost_no_more_training_than_single_crops():
    single, tracked = plan_for(9000), plan_for(72000, track_ids=list(range(9000)) * 8)
    assert tracked.iterations == single.iterations
    assert 1 < tracked.seconds(0.02) / single.seconds(0.02) < 1.1  # for one check for switches


def test_only_resnet50_at_full_effort_gets_the_papers_schedule():
    paper = {"recipe": "spred", "backbone": "resnet50", "effort": "full"}
    assert len(plan_for(100, **paper).schedule.rounds) == 80
    for change in (
        {"recipe": "open"},
        {"backbone": "small"},
        {"effort": "quick"},
        {"iterations": 9},
    ):
        assert plan_for(100, **paper | change).schedule.sgd_rate is None


@given(st.sampled_from(list(PATTERNS.values())), st.integers(1, 3000), st.booleans())
def test_rounds_add_up_and_end_at_the_served_size_on_fresh_labels(pattern, iterations, warm_up):
    rounds = pattern.schedule(1000, iterations, warm_up=warm_up).rounds
    assert sum(round_.iterations(0) for round_ in rounds) == iterations
    assert (rounds[-1].scale, rounds[-1].refreshes_pseudo_labels) == (pattern.rounds[-1][0], True)


def test_a_checkpoint_may_be_in_timms_layout_but_not_a_pickle_or_another_network(
    tmp_path, resnet_weights
):
    loaded = Network.load(BACKBONES["resnet50"], resnet_weights).encoder.model.conv1.weight
    assert torch.equal(loaded, load_file(resnet_weights)["conv1.weight"])
    torch.save(load_file(resnet_weights), tmp_path / "pickled.pt")
    for backbone, path in (("resnet50", tmp_path / "pickled.pt"), ("tiny", resnet_weights)):
        with pytest.raises(TrainingError, match="does not hold weights for"):
            Network.load(BACKBONES[backbone], path)


def test_a_weights_folder_that_lacks_the_backbone_says_how_to_fill_it(tmp_path, street):
    with pytest.raises(TrainingError, match="spred-reid weights FOLDER base"):
        learn(tmp_path, street, backbone="base", weights_folder=str(tmp_path))


def test_batches_shrink_to_the_people_there_are_and_cross_cameras():
    classes = np.array([0] * 7 + [1] + [UNKNOWN] * 3)
    cameras = np.array([1] * 5 + [2, 3] + [1] * 4)
    batches = sampler.batches(classes, cameras, np.array([[1], [0]]), 32, np.random.default_rng(0))
    for rows in islice(batches, 20):
        assert np.bincount(classes[rows]).tolist() == [4, 4]
        assert {5, 6} <= set(rows)


def test_a_person_brings_a_lookalike_into_the_batch():
    classes, twins = np.arange(40).repeat(4), np.arange(40)[:, None] ^ 1
    for rows in islice(sampler.batches(classes, classes, twins, 32, np.random.default_rng(0)), 20):
        assert np.unique(classes[rows] // 2, return_counts=True)[1].tolist() == [8] * 4


def test_the_rate_rises_holds_and_falls():
    factors = [rate_factor(progress) for progress in (0.03, 0.06, 0.4, 0.7, 0.99)]
    assert factors == pytest.approx([0.5, 1, 1, 0.5, 1 / 60])


def test_augmentation_moves_each_picture_differently_and_keeps_its_colours():
    torch.manual_seed(0)
    picture = torch.tensor([[200, 0, 0]] * 16 + [[0, 0, 200]] * 16, dtype=torch.uint8)
    dataset = augment(picture.expand(200, 64, 32, 3))
    colours = {tuple(colour) for colour in dataset.reshape(-1, 3).unique(dim=0).tolist()}
    assert colours == {(200, 0, 0), (0, 0, 200), (115, 115, 115)}
    flipped = (dataset[:, :, :12, 2] == 200).flatten(1).any(dim=1)
    assert 70 < flipped.sum() < 130


def test_fusion_blends_weights_and_statistics_but_not_counters():
    old, new = Network(BACKBONES["tiny"]), Network(BACKBONES["tiny"])
    for network, value in ((old, 1), (new, 2)):
        for tensor in network.state_dict().values():
            tensor.fill_(value)
    fused = new.fuse(old, 0.3).state_dict()
    assert fused.pop("neck.num_batches_tracked") == 2
    assert all(torch.allclose(tensor, torch.tensor(1.7)) for tensor in fused.values())


def test_the_projection_damps_what_varies_within_a_person():
    torch.manual_seed(0)
    person = np.arange(100).repeat(6)
    light = 3 * torch.randn(600, 1) * normalize(torch.randn(1, 300))
    features = normalize(normalize(torch.randn(100, 300))[person] + light)
    projection = Projection.of(features[:300], person[:300], shrinkage=1)

    def nearest_is_right(rows):
        nearest = (rows @ rows.T).fill_diagonal_(-1).argmax(dim=1)
        return np.mean(person[300:][nearest] == person[300:])

    projected = projection(features[300:])
    assert projected.shape == (300, 256)
    assert nearest_is_right(projected) > 0.98 > nearest_is_right(features[300:])
