from itertools import islice

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import normalize

from spred_reid.service.progress import quiet
from spred_reid.trainer import sampler
from spred_reid.trainer.augment import augment
from spred_reid.trainer.backbones import BACKBONES
from spred_reid.trainer.job import UNKNOWN, DeclinedError, Job, TrainingError, Workspace
from spred_reid.trainer.network import Network
from spred_reid.trainer.projection import Projection
from spred_reid.trainer.schedule import SCHEDULES, rate_factor
from spred_reid.trainer.stages import Step
from support import rows_of


def learn(folder, street, crops=60, **overrides):
    """Train on the first crops of the street, with no labels and as if from one camera."""
    workspace = Workspace(folder)
    workspace.images.mkdir(parents=True)
    for crop_id, row in enumerate(rows_of(street / "train.csv")[:crops]):
        workspace.image(crop_id).symlink_to(street / row["file"])
    job = {"camera_ids": [1] * crops, "person_ids": [UNKNOWN] * crops, "held_out": [False] * crops}
    job |= {"probe_ids": [], "parity_ids": [], "old_shares": [], "iterations": 4, "device": "cpu"}
    workspace.write_job(Job(list(range(crops)), backbone="tiny", **job | overrides))
    Step(workspace, quiet, note=print).learn()
    return load_file(workspace.learned)["vit.blocks.0.mlp.fc1.weight"]


def test_the_seed_decides_the_weights(tmp_path, street):
    first, again = learn(tmp_path / "a", street), learn(tmp_path / "b", street)
    assert torch.equal(first, again)
    assert not torch.equal(first, learn(tmp_path / "c", street, seed=1))


@pytest.mark.parametrize("effort", list(SCHEDULES))
def test_one_iteration_on_two_labelled_people_is_a_real_step(tmp_path, street, effort):
    labels = [1, 1, *[UNKNOWN] * 4, 2, 2, *[UNKNOWN] * 4]
    options = {"crops": 12, "person_ids": labels, "iterations": 1, "effort": effort}
    stepped = learn(tmp_path / "a", street, **options)
    assert not torch.allclose(
        stepped, learn(tmp_path / "b", street, learning_rate=1e-12, **options)
    )


def test_one_person_is_declined_with_the_counts(tmp_path, street):
    with pytest.raises(DeclinedError, match="1 people in 12 of 12 crops"):
        learn(tmp_path, street, crops=12, person_ids=[1] * 12)


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_asking_for_absent_cuda_fails_loudly(tmp_path, street):
    with pytest.raises(TrainingError, match="CUDA was asked for"):
        learn(tmp_path, street, device="cuda")


def test_batches_shrink_to_the_people_there_are_and_cross_cameras():
    classes = np.array([0] * 9 + [1] + [UNKNOWN] * 3)
    cameras = np.array([1] * 7 + [2, 3] + [1] * 4)
    for rows in islice(sampler.batches(classes, cameras, 32, np.random.default_rng(0)), 20):
        assert np.bincount(classes[rows]).tolist() == [4, 4]
        assert {7, 8} <= set(rows)


def test_the_rate_rises_holds_and_falls():
    factors = [rate_factor(iteration, 100) for iteration in (2, 5, 40, 70, 99)]
    assert factors == pytest.approx([0.5, 1, 1, 0.5, 1 / 60])


def test_augmentation_moves_each_picture_differently_and_keeps_its_colours():
    torch.manual_seed(0)
    picture = torch.tensor([[200, 0, 0]] * 16 + [[0, 0, 200]] * 16, dtype=torch.uint8)
    pictures = augment(picture.expand(200, 64, 32, 3))
    colours = {tuple(colour) for colour in pictures.reshape(-1, 3).unique(dim=0).tolist()}
    assert colours == {(200, 0, 0), (0, 0, 200), (115, 115, 115)}
    flipped = (pictures[:, :, :12, 2] == 200).flatten(1).any(dim=1)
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
    projection = Projection(300)
    projection.fit(features[:300], person[:300])

    def nearest_is_right(rows):
        nearest = (rows @ rows.T).fill_diagonal_(-1).argmax(dim=1)
        return np.mean(person[300:][nearest] == person[300:])

    projected = projection(features[300:])
    assert projected.shape == (300, 256)
    assert nearest_is_right(projected) > 0.98 > nearest_is_right(features[300:])
