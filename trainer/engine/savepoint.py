"""The state between two rounds, from which a run that was killed goes on."""

import time
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn
from torch.optim import Optimizer

from spred_reid.indexer.arrays import Ids

_SHARE_OF_TIME = 0.01


class Savepoint:
    def __init__(self, path: Path, parts: Sequence[nn.Module | Optimizer]) -> None:
        self._path, self._parts = path, parts
        self._due = 0.0

    def restore(self) -> tuple[int, Ids] | None:
        """Load the parts, and give the rounds that were done and the classes that stood."""
        if not self._path.exists():
            return None
        rounds, classes, states = torch.load(self._path, "cpu", weights_only=True)
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)
        return rounds, classes.numpy()

    def keep(self, rounds: int, classes: Ids) -> None:
        """Save, unless that was done so lately that saving would slow the run."""
        if (start := time.monotonic()) < self._due:
            return
        draft = self._path.with_suffix(".draft")
        torch.save([rounds, torch.as_tensor(classes), [p.state_dict() for p in self._parts]], draft)
        draft.replace(self._path)
        self._due = start + (time.monotonic() - start) / _SHARE_OF_TIME
