"""A job's crops, decoded once, and passes of a network over them."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from spred_reid.indexer import images
from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.hardware import fast_precision
from spred_reid.trainer.job import Meter, TrainingError
from spred_reid.trainer.network import Network


class Pictures:
    """Kept in a nameless file beside the images, so that a big night need not fit in memory."""

    def __init__(self, files: Sequence[Path], size: tuple[int, int], device: torch.device) -> None:
        self.device = device
        with tempfile.TemporaryFile(dir=files[0].parent) as backing:
            self._pixels = np.memmap(backing, np.uint8, "w+", shape=(len(files), *size, 3))

        def load(row: int) -> None:
            try:
                self._pixels[row] = images.resize(images.decode(files[row].read_bytes()), size)
            except images.BadImageError as error:
                raise TrainingError(f"Delete crop {files[row].name}: {error}.") from error

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(load, range(len(files))))

    def __len__(self) -> int:
        return len(self._pixels)

    def __getitem__(self, rows: Ids) -> Tensor:
        return torch.from_numpy(self._pixels[rows]).to(self.device)

    @torch.no_grad()
    def pool(
        self, network: Network, meter: Meter, rows: Ids | None = None, scale: float = 1
    ) -> Tensor:
        """The pooled features of some rows, or of all. A crop at full size is a unit of work."""
        rows = np.arange(len(self)) if rows is None else rows
        # On a CPU, a small batch's activations stay in the cache.
        step = 512 if self.device.type == "cuda" else 16
        pooled = torch.empty(len(rows), network.width, device=self.device)
        network.eval()
        for start in range(0, len(rows), step):
            pixels = self[rows[start : start + step]]
            with fast_precision(self.device):
                pooled[start : start + step] = network.pool(pixels, scale)
            meter.advance(len(pixels) * scale**2)
        if not pooled.isfinite().all():
            raise TrainingError(
                "The network's outputs are NaN or infinite, so nothing was published. "
                "Try a lower SPRED_LEARNING_RATE."
            )
        return pooled
