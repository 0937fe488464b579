"""The networks that a release can be built on."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import timm
from timm.models import ResNet, VisionTransformer

from spred_reid.trainer.encoders import Encoder, ResNetEncoder, TransformerEncoder
from spred_reid.trainer.job import BackboneName


@dataclass(frozen=True)
class Backbone:
    timm_name: str
    patch: int
    columns: int
    """At full size a picture is this many patches wide, and twice as many high."""
    learning_rate: float
    transformer: bool = True
    pretrained: bool = True
    overrides: dict[str, Any] = field(default_factory=dict)

    def size(self, scale: float = 1) -> tuple[int, int]:
        """(height, width) in pixels: the whole number of patches nearest to that scale."""
        width = round(self.columns * scale) * self.patch
        return 2 * width, width

    def build(self, weights: Path | None) -> Encoder:
        """From a file in timm's layout, or else at random."""
        sized: dict[str, Any] = {"img_size": self.size()} if self.transformer else {}
        model = timm.create_model(
            self.timm_name,
            pretrained=weights is not None,
            pretrained_cfg_overlay={"file": weights and str(weights)},
            num_classes=0,
            **self.overrides | sized,
        )
        if self.transformer:
            return TransformerEncoder(cast(VisionTransformer, model))
        return ResNetEncoder(cast(ResNet, model))


BACKBONES: dict[BackboneName, Backbone] = {
    "small": Backbone("vit_small_patch14_dinov2.lvd142m", 14, 9, 5e-5),
    "base": Backbone("vit_base_patch14_dinov2.lvd142m", 14, 9, 2.5e-5),
    "resnet50": Backbone("resnet50.tv_in1k", 16, 8, 3.5e-4, transformer=False),
    # Trains in seconds with nothing to download, to try an installation. No use on real people.
    "tiny": Backbone(
        "vit_tiny_patch16_224",
        8,
        5,
        1e-3,
        pretrained=False,
        overrides={"patch_size": 8, "embed_dim": 96, "depth": 2},
    ),
}
