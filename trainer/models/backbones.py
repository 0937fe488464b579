"""The networks that a release can be built on."""

from dataclasses import dataclass, field
from typing import Any

import timm
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor

from spred_reid.trainer.job import BackboneName
from spred_reid.trainer.models.encoders import Encoder, ResNetEncoder, TransformerEncoder

_HEADS = ("fc.", "head.")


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

    def build(self, weights: dict[str, Tensor] | None) -> Encoder:
        """From weights in timm's layout, or else at random. Only their classifier may be spare."""
        sized: dict[str, Any] = {"img_size": self.size()} if self.transformer else {}
        model: Any = timm.create_model(self.timm_name, num_classes=0, **self.overrides | sized)
        if weights is not None:
            # timm's own loading would accept a file in which nothing fits.
            fitted = checkpoint_filter_fn(weights, model) if self.transformer else weights
            model.load_state_dict({k: v for k, v in fitted.items() if not k.startswith(_HEADS)})
        return TransformerEncoder(model) if self.transformer else ResNetEncoder(model)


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
