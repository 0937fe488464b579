"""The vision transformers that a release can be built on."""

from dataclasses import dataclass, field
from typing import Any, cast

import timm
from timm.models import VisionTransformer

from spred_reid.trainer.job import BackboneName, TrainingError


@dataclass(frozen=True)
class Backbone:
    timm_name: str
    size: tuple[int, int]
    """(height, width) in pixels: twice as high as wide, and a whole number of patches."""
    learning_rate: float
    pretrained: bool = True
    overrides: dict[str, Any] = field(default_factory=dict)

    def build(self, *, load_weights: bool) -> VisionTransformer:
        try:
            model = timm.create_model(
                self.timm_name,
                pretrained=self.pretrained and load_weights,
                img_size=self.size,
                num_classes=0,
                **self.overrides,
            )
        except OSError as error:
            raise TrainingError(
                f"Cannot get the pretrained weights timm/{self.timm_name} ({error}). The first "
                "update needs to reach huggingface.co, or HF_HOME set to a cache that holds them."
            ) from error
        return cast(VisionTransformer, model)


BACKBONES: dict[BackboneName, Backbone] = {
    "small": Backbone("vit_small_patch14_dinov2.lvd142m", (196, 98), 6e-5),
    # Trains in seconds with nothing to download, to try an installation. No use on real people.
    "tiny": Backbone(
        "vit_tiny_patch16_224",
        (64, 32),
        1e-3,
        pretrained=False,
        overrides={"patch_size": 8, "embed_dim": 96, "depth": 2},
    ),
}
