import math

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from spred_reid.trainer.methods import losses
from spred_reid.trainer.methods.memory_bank import MemoryBank


def unit(*rows):
    return normalize(torch.tensor(rows, dtype=torch.float32))


def test_triplet_loss_by_hand():
    features = torch.tensor([[0.0], [1], [3], [5]])
    assert losses.triplet_loss(features, torch.tensor([0, 0, 1, 1])) == pytest.approx(0.3151, 1e-3)


def test_triplet_loss_has_a_finite_gradient_on_repeated_crops():
    features = unit((1, 0), (1, 0), (0, 1), (0, 1)).requires_grad_()
    losses.triplet_loss(features, torch.tensor([0, 0, 1, 1])).backward()
    assert features.grad.isfinite().all()


def test_structure_loss_by_hand():
    anchors, old = unit((2, 0), (0, 5)), unit((4, 3))
    assert losses.structure_loss(unit((3, 3)), old, anchors) == pytest.approx(0.3278, 1e-3)
    assert losses.structure_loss(unit((8, 6)), old, anchors) == pytest.approx(0, abs=1e-6)


def test_prototype_loss_ignores_a_prototypes_length():
    loss = losses.prototype_loss(unit((4, 3)), torch.tensor([1]), torch.tensor([[2.0, 0], [0, 5]]))
    assert loss == pytest.approx(math.log(1 + math.exp((0.8 - 0.6) / 0.05)), 1e-5)


def test_proxy_loss_is_the_mean_over_the_persons_proxies():
    proxies = unit((1, 0), (3, 4), (0, 1))
    logits = np.array([1, 0.6, 0]) / 0.07
    expected = np.mean(np.log(np.exp(logits).sum()) - logits[:2])
    loss = losses.proxy_loss(unit((1, 0)), torch.tensor([5]), proxies, torch.tensor([5, 5, 6]))
    assert loss == pytest.approx(expected, 1e-5)


def test_a_step_moves_the_prototypes_and_only_the_proxies_seen():
    start = unit((1, 0, 0), (0, 1, 0), (0, 0, 1))
    memory = MemoryBank(start, classes=np.array([0, 0, 1]), camera_ids=np.array([1, 2, 1]))
    prototypes = memory.prototypes.detach().clone()
    features, rows = unit((0, 0, 1), (0, 0, 1)), torch.tensor([0, 2])
    memory.loss(features, rows).backward()
    memory.step(features, rows)
    assert torch.allclose(memory.proxies, unit((0.2, 0, 0.8), (0, 1, 0), (0, 0, 1)))
    assert memory.prototypes[0, 2] > prototypes[0, 2]
