"""The parts of SPRED, against cases worked by hand."""

from itertools import islice

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.nn.functional import conv2d, l1_loss

from spred_reid.common.progress import Meter, quiet
from spred_reid.trainer.data.dataset import TrackDataset
from spred_reid.trainer.job import UNKNOWN
from spred_reid.trainer.methods.spred import drift, purification, transforms
from spred_reid.trainer.methods.spred.danet import DANet, recolour
from spred_reid.trainer.methods.spred.schedule import paper_schedule
from spred_reid.trainer.models.backbones import BACKBONES
from spred_reid.trainer.models.network import Network

_ = UNKNOWN


@pytest.mark.parametrize(
    ("logits", "score", "label"),
    [((2, 1, 1, 1), 0.7311, 0), ((0, 2.2, 3), 0.6900, _), ((5, 5, 0), 0.5, _)],
)
def test_a_candidate_needs_a_lead_over_the_second_prototype_alone(logits, score, label):
    logits = torch.tensor([logits], dtype=torch.float32)
    assert purification.confidence(logits).item() == pytest.approx(score, abs=1e-4)
    assert purification.nearest_prototype(logits).item() == label


def test_purification_keeps_what_either_clustering_bears_out_strictly():
    stated = np.array([0, _, _, _, 1, _, _, _, _, _, _, _])
    labels = np.array([0, 0, 0, 0, 1, 1, 1, 1, _, _, _, _])
    new = np.array([0, 0, _, 1, 1, 1, _, _, 1, 1, 1, 1])
    old = np.array([0, 0, 0, _, _, 1, 1, 1, 1, _, _, _])
    rows = [1, 2, 3, 5, 6, 7]
    assert purification.overlap(labels, new)[rows].tolist() == [2 / 4, 0, 1 / 10, 2 / 9, 0, 0]
    assert purification.overlap(labels, old)[rows].tolist() == [0.75, 0.75, 0, 0.6, 0.6, 0.6]
    kept = purification.purify(stated, labels, new, old)
    assert kept.tolist() == [0, 0, 0, _, 1, 1, _, _, _, _, _, _]


def test_a_labelled_crop_keeps_its_label_whatever_its_logits():
    labels, clusters = np.array([0, 1, _]), np.zeros(3, int)
    assert purification.purify(labels, np.array([1, 0, 1]), clusters, clusters).tolist() == [
        0,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("before", "after", "fused"), [(0.98, 0.99, 1.7005), (0, 1, 1.1), (0.5, 0.5, 2)]
)
def test_more_drift_pulls_fusion_harder_towards_the_old_weights(before, after, fused):
    old, new = (3 * torch.tensor([[1, 0], [c, (1 - c * c) ** 0.5]]) for c in (before, after))
    networks = [Network(BACKBONES["tiny"]) for _network in range(2)]
    for value, network in enumerate(networks, start=1):
        network.neck.weight.data.fill_(value)
    networks[1].fuse(networks[0], drift.old_share(old, new))
    assert networks[1].neck.weight[0].item() == pytest.approx(fused, abs=1e-4)


def test_the_papers_schedule():
    schedule = paper_schedule(first_step=True)
    epochs = schedule.rounds
    rates = [schedule.sgd_rate * epochs[epoch].rate(0.5) for epoch in (0, 5, 10, 20, 50)]
    assert rates == pytest.approx([0.00008, 0.00404, 0.008, 0.0008, 0.00008])
    assert (len(epochs), len(paper_schedule(first_step=False).rounds)) == (80, 60)
    assert [number for number, e in enumerate(epochs) if e.refreshes_pseudo_labels] == list(
        range(15, 80, 5)
    )
    assert [epoch.learns_from for epoch in epochs] == ["labels"] * 20 + ["earlier"] * 60
    assert [epochs[30].iterations(size) for size in (1000, 13212)] == [15, 103]


def test_the_resnet_ends_in_a_16_by_8_map_under_generalised_mean_pooling():
    encoder, images = BACKBONES["resnet50"].build(None).eval(), torch.randn(1, 3, 256, 128)
    with torch.no_grad():
        maps, pooled = encoder.model.forward_features(images), encoder(images)
    assert maps.shape == (1, 2048, 16, 8)
    assert torch.allclose(pooled, maps.flatten(2).norm(3, dim=2) / 128 ** (1 / 3), atol=1e-4)


def test_the_sampler_pairs_a_crop_with_other_cameras_and_skips_a_lone_crop():
    classes = np.array([0, 0, 0, 1, 1, 2, _])
    cameras = np.array([1, 1, 2, 1, 1, 1, 1])
    for rows in islice(transforms.batches(classes, cameras, 128, np.random.default_rng(0)), 30):
        crossing, staying = sorted(rows.reshape(2, 4), key=min)
        assert cameras[crossing[0]] not in cameras[crossing[1:]]
        assert sorted(np.bincount(staying)[3:]) == [1, 3]


def test_only_the_strong_view_changes_colours_and_it_always_has_a_grey_square():
    torch.manual_seed(0)
    picture = torch.randint(10, 100, (3, 256, 128), dtype=torch.uint8)
    weak, strong = transforms.weak_and_strong((256, 128))
    assert all(10 <= (view := weak(picture)).min() <= view.max() < 100 for _draw in range(20))
    drawn = [strong(picture) for _draw in range(150)]
    assert all((view == 127).all(dim=0).sum() >= 32 * 32 for view in drawn)
    assert 20 < sum(view.min() < 10 for view in drawn) < 120


def test_the_standard_view_erases_half_the_pictures():
    torch.manual_seed(0)
    (view,) = transforms.standard((64, 32))
    erased = [view(torch.ones(3, 64, 32, dtype=torch.uint8)).max() == 152 for _draw in range(200)]
    assert 75 < sum(erased) < 125


def test_danet_applies_each_pictures_own_convolution():
    danet, images = DANet(), torch.rand(2, 3, 64, 32)
    danet.features.train()
    kernel = danet.head(danet.features(images).amax(dim=(2, 3)))[1]
    expected = conv2d(images[1], kernel[:81].view(3, 3, 3, 3), kernel[81:], padding=1)
    assert torch.allclose(danet(images)[1], expected, atol=1e-5)


def test_danet_takes_timms_imagenet_weights(tmp_path):
    theirs, images = timm.create_model("mobilenetv3_small_100"), torch.rand(4, 3, 64, 32)
    save_file(theirs.state_dict(), tmp_path / "weights")
    ours = DANet(tmp_path / "weights").train()
    assert torch.allclose(ours.features(images), theirs.forward_features(images), atol=1e-4)


def test_recolouring_keeps_the_pattern_and_the_batchs_spread_of_colours():
    torch.manual_seed(0)
    images = torch.rand(400, 3, 8, 4) * 0.3 + torch.rand(400, 3, 1, 1) * 0.7
    before, after = images.mean(dim=(2, 3)), (changed := recolour(images)).mean(dim=(2, 3))
    assert (after - before).abs().mean() > 0.1
    assert torch.allclose(after.std(dim=0), before.std(dim=0), atol=0.03)
    assert torch.equal(changed.flatten(2).argmax(dim=2), images.flatten(2).argmax(dim=2))


def test_danet_learns_to_repaint(street):
    torch.manual_seed(0)
    files = [[file] for file in sorted((street / "crops").iterdir())[:64]]
    dataset, danet = TrackDataset(files, (64, 32), torch.device("cpu")), DANet()

    pixels = dataset.read(range(64))

    def error():
        return l1_loss(danet.train().paint(pixels), pixels.float()).item()

    before = error()
    danet.learn(dataset, (60, 16), np.random.default_rng(0), Meter(quiet, "", 1))
    assert error() < 0.7 * before
