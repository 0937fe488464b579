"""The ONNX graph: `pixels` (B, H, W, 3) uint8 RGB to `vectors` (B, 256) of unit length."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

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


class FusedBlock(nn.Module):
    """Computes what timm's block does, but only once exported."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.norm1, self.norm2, self.heads = block.norm1, block.norm2, block.attn.num_heads
        self.qkv = nn.Parameter(block.attn.qkv.weight.T.contiguous())
        self.qkv_bias, self.widen = block.attn.qkv.bias, block.mlp.fc1
        self.mix = _scaled(block.attn.proj, block.ls1)
        self.narrow = _scaled(block.mlp.fc2, block.ls2)

    def forward(self, tokens: Tensor) -> Tensor:
        normal = self.norm1(tokens)
        attended = _operator("Attention", normal, self.qkv, self.qkv_bias, num_heads=self.heads)
        tokens = tokens + self.mix(attended)
        result: Tensor = tokens + self.narrow(_operator("FastGelu", self.widen(self.norm2(tokens))))
        return result


@torch.no_grad()
def _scaled(layer: nn.Linear, layer_scale: nn.Module) -> nn.Linear:
    """One layer that does the work of both."""
    both, gains = deepcopy(layer), layer_scale(torch.ones(layer.out_features))
    both.weight.mul_(gains[:, None])
    both.bias.mul_(gains)
    return both


def _operator(name: str, *inputs: Tensor, **attributes: int) -> Tensor:
    """One whose result is shaped like its first input."""
    dtype, shape = inputs[0].dtype, inputs[0].shape
    return torch.onnx.ops.symbolic(
        f"com.microsoft::{name}", inputs, {**attributes}, dtype=dtype, shape=shape, version=1
    )
