"""Training on a GPU that is short of memory, which is played by a limit on each pass."""

import pytest
import torch

from spred_reid.common.errors import TrainingError
from spred_reid.trainer.models.network import Network
from trainer_support import learn, two_labels_each


@pytest.fixture
def limit_passes(monkeypatch):
    def limit(most):
        def pool(network, pixels, scale=None, unlimited=Network.pool):
            if len(pixels) > most:
                raise torch.OutOfMemoryError
            return unlimited(network, pixels, scale)

        monkeypatch.setattr(Network, "pool", pool)

    return limit


@pytest.mark.parametrize("recipe", ["open", "spred"])
def test_batches_are_halved_until_they_fit_and_learn_the_same(
    tmp_path, street, limit_passes, recipe, monkeypatch
):
    monkeypatch.setattr("spred_reid.trainer.hardware.has_bf16", lambda _: False)
    options = {"recipe": recipe, "person_ids": two_labels_each(10), "danet_iterations": 0}
    whole, notes = learn(tmp_path / "whole", street, iterations=2, **options), []
    untrained = learn(tmp_path / "still", street, iterations=2, learning_rate=1e-12, **options)
    limit_passes(8)
    parted = learn(tmp_path / "parted", street, note=notes.append, iterations=2, **options)
    assert any("in 4 parts" in note for note in notes)
    assert (parted - whole).norm() < 0.02 * (whole - untrained).norm()


def test_with_no_room_at_all_the_remedy_is_given(tmp_path, street, limit_passes):
    limit_passes(0)
    with pytest.raises(TrainingError, match="too little free memory"):
        learn(tmp_path, street)
