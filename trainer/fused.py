"""A transformer block for export alone, in operators that ONNX Runtime runs as one kernel each."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn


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
