"""DANet learns one step's colours, so that it can repaint the next step's crops in them."""

from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import load_file
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn.functional import conv2d, l1_loss
from torchvision.models import mobilenet_v3_small

from spred_reid.common.progress import Meter
from spred_reid.trainer.data.dataset import TrackDataset
from spred_reid.trainer.methods.spred import transforms


class DANet(nn.Module):
    """Predicts one 3 x 3 convolution for each image, and applies it to that image."""

    mean: Tensor
    std: Tensor

    def __init__(self, imagenet_weights: Path | None = None) -> None:
        super().__init__()
        self.features = mobilenet_v3_small(norm_layer=nn.BatchNorm2d).features
        self.head = nn.Sequential(nn.Linear(576, 288), nn.ReLU(), nn.Linear(288, 84))
        for name, values in (("mean", IMAGENET_DEFAULT_MEAN), ("std", IMAGENET_DEFAULT_STD)):
            self.register_buffer(name, torch.tensor(values)[:, None, None])
        if imagenet_weights:
            # timm's MobileNetV3-Small has the same layers in the same order, under other names.
            timm_weights = load_file(imagenet_weights)
            names = zip(self.features.state_dict(), _timm_names(), strict=False)
            self.features.load_state_dict({own: timm_weights[theirs] for own, theirs in names})
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        """(B, 3, H, W) images in [0, 1] to repainted ones on ImageNet's normalised scale."""
        kernels, biases = self.head(self.features(images).amax(dim=(2, 3))).split([81, 3], dim=1)
        painted = conv2d(
            images.flatten(0, 1),
            kernels.reshape(-1, 3, 3, 3),
            biases.flatten(),
            padding=1,
            groups=len(images),
        )
        return painted.unflatten(0, (-1, 3))  # type: ignore[no-any-return]

    def paint(self, pixels: Tensor) -> Tensor:
        """Repaint (B, H, W, 3) pixels. The result is not clipped to their range."""
        painted: Tensor = self(_as_images(pixels)).float() * self.std + self.mean
        return 255 * painted.permute(0, 2, 3, 1)

    def learn(
        self, dataset: TrackDataset, shape: tuple[int, int], rng: np.random.Generator, meter: Meter
    ) -> None:
        """Learn to restore these pictures' colours, over (count, size) batches."""
        optimiser = torch.optim.Adam(self.parameters(), lr=2e-4, betas=(0.0, 0.999))
        viewer = transforms.Viewer(dataset, [transforms.shifted(dataset.size)])
        self.train()
        for pixels in viewer.show(dataset.draw(rng.integers(len(dataset), size=shape), rng)):
            images = _as_images(pixels)
            l1_loss(self(recolour(images)), (images - self.mean) / self.std).backward()
            optimiser.step()
            optimiser.zero_grad()
            meter.advance(1)
        self.eval()


def recolour(images: Tensor) -> Tensor:
    """Give each of (B, 3, H, W) images channel means and deviations drawn like the batch's."""
    deviation, mean = torch.std_mean(images, dim=(2, 3), keepdim=True)
    new_deviation, new_mean = (
        values.mean(dim=0) + values.std(dim=0) * torch.randn_like(values)
        for values in (deviation, mean)
    )
    return (images - mean) / deviation.clamp(min=1e-6) * new_deviation + new_mean


def _as_images(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2) / 255


def _timm_names() -> list[str]:
    return list(timm.create_model("mobilenetv3_small_100").state_dict())
