"""Augmentation of whole batches at once, on the training device."""

import torch
from torch import Tensor

_SHIFT = 10 / 256  # of the height
_GREY = 115


def augment(pixels: Tensor) -> Tensor:
    """Flip, shift and erase part of each of (B, H, W, 3) uint8 images."""
    count, height, width, _ = pixels.shape
    device = pixels.device

    def uniform(low: float, high: float) -> Tensor:
        return torch.empty(count, 1, 1, device=device).uniform_(low, high)

    y = torch.arange(height, device=device)[None, :, None]
    x = torch.arange(width, device=device)[None, None, :]
    reach = _SHIFT * height
    source_y = y + uniform(-reach, reach).round().long()
    source_x = torch.where(uniform(0, 1) < 0.5, width - 1 - x, x)
    source_x = source_x + uniform(-reach, reach).round().long()
    image = torch.arange(count, device=device)[:, None, None]
    moved = pixels[image, source_y.clamp(0, height - 1), source_x.clamp(0, width - 1)]
    blank = (source_y < 0) | (source_y >= height) | (source_x < 0) | (source_x >= width)

    area, aspect = uniform(0.02, 0.4) * height * width, uniform(-1.2, 1.2).exp()
    tall, wide = (area * aspect).sqrt().clamp(max=height), (area / aspect).sqrt().clamp(max=width)
    top, left = uniform(0, 1) * (height - tall), uniform(0, 1) * (width - wide)
    inside = (y >= top) & (y < top + tall) & (x >= left) & (x < left + wide)
    blank = blank | (inside & (uniform(0, 1) < 0.5))
    return moved.masked_fill(blank[..., None], _GREY)
