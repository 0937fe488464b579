"""What the training loop asks of a recipe, and what it gives it to work with."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from torch import Tensor, nn
from torch.optim import Optimizer

from spred_reid.common.progress import Meter
from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.data.dataset import TrackDataset
from spred_reid.trainer.hardware import BatchSplitter
from spred_reid.trainer.methods.schedule import Round
from spred_reid.trainer.models.network import Network
from spred_reid.trainer.pseudo_labels.constraints import Constraints


@dataclass(frozen=True)
class Teacher:
    """All that crosses from the last step."""

    network: Network
    anchors: Tensor
    pooled_anchors: Tensor
    """Its people's (A, D) unit means: of finished features, and of pooled ones."""
    style_transfer: Callable[[Tensor], Tensor] | None
    """Repaints pixels in its style, if it learned that."""


@dataclass(frozen=True)
class TrainingContext:
    network: Network
    teacher: Teacher | None
    """Unless there is nothing for training to remember."""
    replay: TrackDataset | None
    """Crops of the sites that the teacher knows and tonight's crops do not come from."""
    dataset: TrackDataset
    constraints: Constraints
    frames_per_track: int
    """How many frames of a track are embedded to label it."""
    scale: float
    """Of the pictures as they are stored and will be served."""
    cold: bool
    """Whether labelling begins before the network has ever been trained on people."""
    meter: Meter
    """A forward pass over one crop at the backbone's full size is a unit of work."""
    splitter: BatchSplitter = field(default_factory=BatchSplitter)

    def embed(
        self, embed: Callable[[Tensor], Tensor], scale: float | None = None, rows: Ids | None = None
    ) -> Tensor:
        """Pass some tracks, or all, through a network that sees them at that scale."""
        self.network.eval()
        return self.dataset.embed(embed, self._counter(scale), rows, self.frames_per_track)

    def embed_frames(self, embed: Callable[[Tensor], Tensor], round_: Round) -> tuple[Tensor, Ids]:
        """Do the same for a round's labelling, but return each frame's features and its track."""
        self.network.eval()
        frames = round_.frames_to_embed(self.frames_per_track)
        return self.dataset.embed_frames(embed, self._counter(round_.labelling_scale), None, frames)

    def pool(self, network: Network, scale: float | None = None, rows: Ids | None = None) -> Tensor:
        return self.embed(lambda pixels: network.pool(pixels, scale), scale, rows)

    def pool_batch(self, network: Network, pixels: Tensor, scale: float) -> Tensor:
        return self.splitter.forward(lambda part: network.pool(part, scale), pixels)

    def _counter(self, scale: float | None) -> Callable[[int], None]:
        return lambda crops: self.meter.advance(crops * (scale or self.scale) ** 2)


class PseudoLabels(NamedTuple):
    classes: Ids
    features: Tensor
    """(N, D), unit length."""
    clusters: Ids
    """The groups of unlabelled tracks between which links are worth seeking."""


class Method(ABC):
    """The part of a step that differs between recipes."""

    def __init__(self, context: TrainingContext) -> None:
        self.context = context
        self.state: list[nn.Module | Optimizer] = []
        """What lasts from round to round, and so must be saved to resume."""

    @abstractmethod
    def make_pseudo_labels(self, round_: Round, previous: Ids) -> PseudoLabels: ...

    @abstractmethod
    def batches(
        self, round_: Round, classes: Ids, shape: tuple[int, int], rng: np.random.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Prepare a round of (count, size) batches, and give each one's tracks and pixels."""

    @abstractmethod
    def loss(self, rows: Tensor, pixels: Tensor, scale: float) -> Tensor:
        """Clear the gradients of what the method itself holds, and return a batch's loss."""

    @abstractmethod
    def step(self, rate: float) -> None:
        """After the backward pass, update what the method itself holds."""

    def old_share(self) -> float | None:
        """How much of the old network fusion keeps; None leaves that to held-out people."""
        return None
