"""From pixels to a unit feature."""

from pathlib import Path
from typing import Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from spred_reid.common.errors import TrainingError
from spred_reid.trainer.models.backbones import Backbone
from spred_reid.trainer.models.projection import Projection


class Network(nn.Module):
    """An encoder's pooled feature, batch-normalised. Pixels are (B, H, W, 3), from 0 to 255."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, backbone: Backbone, weights: dict[str, Tensor] | None = None) -> None:
        """`weights` are the encoder's, in timm's layout."""
        super().__init__()
        self.backbone = backbone
        self.encoder = backbone.build(weights)
        self.neck = nn.BatchNorm1d(self.encoder.width)
        self.neck.bias.requires_grad_(False)
        self.projection = Projection(self.encoder.width)
        for name, values in (("mean", IMAGENET_DEFAULT_MEAN), ("std", IMAGENET_DEFAULT_STD)):
            self.register_buffer(f"pixel_{name}", 255 * torch.tensor(values)[:, None, None])
        self.eval()

    @classmethod
    def load(cls, backbone: Backbone, path: Path) -> Self:
        """From what `save` wrote, or from the backbone's weights in timm's layout."""
        try:
            weights = load_file(path)
            if "neck.weight" not in weights:
                return cls(backbone, weights)
            network = cls(backbone)
            network.load_state_dict(weights)
        except (SafetensorError, RuntimeError, OSError) as error:
            raise TrainingError(
                f"{path} does not hold weights for {backbone.timm_name} ({str(error)[:200]}). "
                "Give a .safetensors file of a release or in timm's layout, and its backbone."
            ) from error
        return network

    def images(self, pixels: Tensor, scale: float | None = None) -> Tensor:
        """What the encoder takes: at that scale of the backbone's size, or as they come."""
        images = (pixels.permute(0, 3, 1, 2).float() - self.pixel_mean) / self.pixel_std
        if scale and self.backbone.size(scale) != images.shape[2:]:
            images = interpolate(images, self.backbone.size(scale), mode="bilinear")
        return images

    def pool(self, pixels: Tensor, scale: float | None = None) -> Tensor:
        pooled: Tensor = self.encoder(self.images(pixels, scale))
        return pooled

    def finish(self, pooled: Tensor) -> Tensor:
        return normalize(self.neck(pooled))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.finish(self.pool(pixels))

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


def save(module: nn.Module, path: Path) -> None:
    """The file appears whole or not at all."""
    draft = path.with_suffix(".draft")
    save_file({name: value.contiguous() for name, value in module.state_dict().items()}, draft)
    draft.replace(path)
