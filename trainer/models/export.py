"""The ONNX graph: `pixels` (B, H, W, 3) uint8 RGB to `vectors` (B, 256) of unit length."""

from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn

from spred_reid.trainer.fused import FusedBlock
from spred_reid.trainer.models.encoders import TransformerEncoder
from spred_reid.trainer.models.network import Network


class Served(nn.Module):
    """A network followed by its projection."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        # As a convolution, which quantisation leaves alone: this small step must stay exact.
        matrix = network.projection.matrix
        self.project = nn.Conv1d(*matrix.shape, kernel_size=1)  # type: ignore[misc]
        self.project.weight = nn.Parameter(matrix.T[..., None].contiguous())
        self.project.bias = nn.Parameter(-network.projection.mean @ matrix)
        self.eval()

    def forward(self, pixels: Tensor) -> Tensor:
        return nn.functional.normalize(self.project(self.network(pixels)[..., None]).flatten(1))


def export(network: Network, size: tuple[int, int], path: Path) -> None:
    network = deepcopy(network).cpu()
    if isinstance(encoder := network.encoder, TransformerEncoder):
        encoder.model.blocks = nn.Sequential(*map(FusedBlock, encoder.model.blocks))
    torch.onnx.export(
        Served(network),
        (torch.zeros(2, *size, 3, dtype=torch.uint8),),
        path,
        input_names=["pixels"],
        output_names=["vectors"],
        dynamic_shapes=({0: torch.export.Dim("batch")},),
        external_data=False,
        verbose=False,
    )
