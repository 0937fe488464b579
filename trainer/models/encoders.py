"""From normalised (B, 3, H, W) images, of any size, to (B, width) pooled features."""

from abc import ABC, abstractmethod
from typing import Any, cast

import torch
from timm.models import ResNet, VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm

_EARLY_STRIPES = 4


class Encoder(nn.Module, ABC):
    width: int

    @abstractmethod
    def forward(self, images: Tensor) -> Tensor: ...

    def with_early_features(self, images: Tensor) -> Tensor:
        """The pooled features, then those that best tell people apart before any training."""
        return self.forward(images).repeat(1, 2)

    @abstractmethod
    def freeze(self, share: float) -> None:
        """Stop the first layers from learning: about that share of the computation."""


class TransformerEncoder(Encoder):
    """The class token, and the mean token of each half of the body."""

    def __init__(self, model: VisionTransformer) -> None:
        super().__init__()
        self.model, self.width = model, 3 * model.embed_dim
        for block in model.blocks:
            block.get_submodule("attn").register_forward_pre_hook(_choose_attention)

    def forward(self, images: Tensor) -> Tensor:
        return self._pool(self.model.blocks(self._tokens(images)))

    def with_early_features(self, images: Tensor) -> Tensor:
        """Pretraining teaches the last layers to ignore colour, which the middle ones still see."""
        tokens, depth, parts = self._tokens(images), len(self.model.blocks), []
        for number, block in enumerate(self.model.blocks, start=1):
            tokens = block(tokens)
            if number in {depth // 3, depth // 2, depth}:
                plain = layer_norm(tokens.float(), tokens.shape[-1:])
                parts.append(_stripes(plain, _EARLY_STRIPES))
        return torch.cat([self._pool(tokens), *parts], dim=1)

    def freeze(self, share: float) -> None:
        self.model.patch_embed.requires_grad_(False)
        if blocks := round(share * len(self.model.blocks)):
            self.model.blocks[:blocks].requires_grad_(False)
            for weight in self.model.parameters(recurse=False):
                weight.requires_grad_(False)

    def _pool(self, tokens: Tensor) -> Tensor:
        tokens = self.model.norm(tokens).float()
        return torch.cat([tokens[:, 0], _stripes(tokens, 2)], dim=1)

    def _tokens(self, images: Tensor) -> Tensor:
        stem = self.model.patch_embed
        token, positions = cast(tuple[Tensor, Tensor], (self.model.cls_token, self.model.pos_embed))
        patches = stem.proj(images)
        grid = positions[:, 1:].mT.unflatten(2, stem.grid_size)
        patches = patches + interpolate(grid, patches.shape[2:], mode="bilinear")
        first = (token + positions[:, :1]).expand(images.shape[0], -1, -1)
        tokens: Tensor = self.model.norm_pre(torch.cat([first, patches.flatten(2).mT], dim=1))
        return tokens


class ResNetEncoder(Encoder):
    """SPRED's network: stride 1 in the last group, then generalised-mean pooling."""

    def __init__(self, model: ResNet) -> None:
        super().__init__()
        model.set_submodule("maxpool", nn.MaxPool2d(3, stride=2, ceil_mode=True))
        for layer in cast(nn.Module, model.layer4).modules():
            if isinstance(layer, nn.Conv2d):
                layer.stride = (1, 1)
        self.model, self.width = model, model.num_features
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.model.forward_features(images).float()
        return maps.clamp(min=1e-6).pow(3).mean(dim=(2, 3)).pow(1 / 3)

    def freeze(self, share: float) -> None:
        if share:
            for layer in (self.model.conv1, self.model.bn1, self.model.layer1):
                cast(nn.Module, layer).requires_grad_(False)


def _choose_attention(attention: Any, inputs: tuple[Tensor, ...]) -> None:
    """On a CPU, plain matrix products outrun the fused kernel for so few tokens."""
    attention.fused_attn = inputs[0].is_cuda


def _stripes(tokens: Tensor, count: int) -> Tensor:
    """The mean patch token of each horizontal stripe, side by side."""
    stripes = tokens[:, 1:].tensor_split(count, dim=1)
    return torch.cat([stripe.mean(dim=1) for stripe in stripes], dim=1)
