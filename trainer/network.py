"""From pixels to a unit feature."""

from pathlib import Path
from typing import Self, cast

import torch
from safetensors.torch import load_file, save_file
from timm.layers.pos_embed import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from spred_reid.trainer.backbones import Backbone
from spred_reid.trainer.projection import Projection


class Network(nn.Module):
    """The class token and the mean token of each half of the body, batch-normalised."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, backbone: Backbone, checkpoint: Path | None = None) -> None:
        super().__init__()
        self.vit = backbone.build(load_weights=checkpoint is None)
        self.width = 3 * self.vit.embed_dim
        self.neck = nn.BatchNorm1d(self.width)
        self.projection = Projection(self.width)
        for name in ("mean", "std"):
            values = torch.tensor(self.vit.pretrained_cfg[name])  # type: ignore[index]
            self.register_buffer(f"pixel_{name}", 255 * values[:, None, None])
        self.vit.patch_embed.requires_grad_(not backbone.pretrained)
        self.neck.bias.requires_grad_(False)
        if checkpoint:
            self.load_state_dict(load_file(checkpoint))
        self.eval()

    def pool(self, pixels: Tensor, scale: float = 1) -> Tensor:
        """(B, H, W, 3) uint8 images to (B, width), looking at them at `scale` of their size."""
        images = (pixels.permute(0, 3, 1, 2).float() - self.pixel_mean) / self.pixel_std
        stem = self.vit.patch_embed
        class_token, positions = cast(
            tuple[Tensor, Tensor], (self.vit.cls_token, self.vit.pos_embed)
        )
        if scale != 1:
            columns = round(stem.grid_size[1] * scale)
            size = (2 * columns * stem.patch_size[0], columns * stem.patch_size[1])
            images = interpolate(images, size, mode="bilinear", antialias=True)
            positions = resample_abs_pos_embed(positions, [2 * columns, columns], stem.grid_size)
        patches = stem.proj(images).flatten(2).transpose(1, 2)
        tokens = torch.cat([class_token.expand(patches.shape[0], -1, -1), patches], dim=1)
        tokens = self.vit.norm(self.vit.blocks(tokens + positions)).float()
        halves = tokens[:, 1:].unflatten(1, (2, -1)).mean(dim=2)
        return torch.cat([tokens[:, 0], halves.flatten(1)], dim=1)

    def finish(self, pooled: Tensor) -> Tensor:
        return normalize(self.neck(pooled))

    def forward(self, pixels: Tensor, scale: float = 1) -> Tensor:
        return self.finish(self.pool(pixels, scale))

    def set_statistics(self, pooled: Tensor) -> None:
        """Make the batch normalisation fit these (N, width) pooled features."""
        self.neck.running_var, self.neck.running_mean = torch.var_mean(pooled, dim=0)

    @torch.no_grad()
    def fuse(self, old: Self, old_share: float) -> Self:
        """Move every weight and statistic that share of the way back to `old`, in place."""
        for own, other in zip(self.state_dict().values(), old.state_dict().values(), strict=True):
            if own.is_floating_point():
                own.lerp_(other, old_share)
        return self

    def save(self, path: Path) -> None:
        save_file({name: value.contiguous() for name, value in self.state_dict().items()}, path)
