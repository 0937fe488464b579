"""A job's tracks, decoded once, and passes of a network over them."""

import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from spred_reid.indexer import images
from spred_reid.indexer.arrays import Ids
from spred_reid.trainer import tracks
from spred_reid.trainer.hardware import fast_precision, pass_size
from spred_reid.trainer.job import TrainingError

FRAMES_PER_TRACK = 4
_MAX_FRAMES = 200_000  # above which tracks keep fewer each
_SHARE_OF_GPU = 0.25


class Pictures:
    """Kept in a nameless file beside the images, so that a big night need not fit in memory."""

    def __init__(
        self, files: Sequence[Sequence[Path]], size: tuple[int, int], device: torch.device
    ) -> None:
        """`files` holds each track's frames."""
        self.device = device
        each = int(np.clip(_MAX_FRAMES // len(files), 1, FRAMES_PER_TRACK))
        self._counts = np.array([min(len(track), each) for track in files])
        self._starts = self._counts.cumsum() - self._counts
        with tempfile.TemporaryFile(dir=files[0][0].parent) as backing:
            shape = (int(self._counts.sum()), *size, 3)
            self.frames = torch.from_numpy(pixels := np.memmap(backing, np.uint8, shape=shape))

        def load(rows: Ids) -> None:
            for row in rows:
                frames = [_decode(file) for file in files[row]]
                for place, chosen in enumerate(tracks.representative(frames, each)):
                    pixels[self._starts[row] + place] = images.resize(frames[chosen], size)

        threads = min(torch.get_num_threads(), 8)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(load, np.array_split(np.arange(len(files)), threads)))
        fits = device.type == "cuda" and pixels.size < _SHARE_OF_GPU * torch.cuda.mem_get_info()[0]
        self._nearest_copy = self.frames.to(device) if fits else self.frames

    def __len__(self) -> int:
        return len(self._counts)

    def __getitem__(self, frames: Tensor) -> Tensor:
        """(B, H, W, 3) uint8 pixels on the training device."""
        return self._nearest_copy[frames.to(self._nearest_copy.device)].to(self.device)

    def draw(self, rows: Ids, rng: np.random.Generator) -> Ids:
        """A frame of each of these tracks, at random."""
        frames: Ids = self._starts[rows] + rng.integers(self._counts[rows])
        return frames

    @torch.no_grad()
    def embed(
        self,
        embed: Callable[[Tensor], Tensor],
        advance: Callable[[int], None],
        rows: Ids | None = None,
        looks: int = 1,
    ) -> Tensor:
        """For some tracks or for all, the mean feature of their first `looks` frames."""
        rows = np.arange(len(self)) if rows is None else rows
        counts = self._counts[rows].clip(max=looks)
        owners = np.arange(len(rows)).repeat(counts)
        frames = (self._starts[rows] - counts.cumsum() + counts)[owners] + np.arange(len(owners))
        sums = torch.empty(0)
        for part in torch.as_tensor(np.stack([frames, owners]), device=self.device).split(
            pass_size(self.device), dim=1
        ):
            with fast_precision(self.device):
                features = embed(self[part[0]]).float()
            if not len(sums):
                sums = features.new_zeros(len(rows), features.shape[1])
            sums.index_add_(0, part[1], features)
            advance(len(features))
        if not sums.isfinite().all():
            raise TrainingError(
                "The network's outputs are NaN or infinite, so nothing was published. "
                "Try a lower SPRED_LEARNING_RATE."
            )
        return sums.div_(torch.as_tensor(counts[:, None], device=self.device))


def _decode(file: Path) -> Image.Image:
    try:
        return images.decode(file.read_bytes())
    except images.BadImageError as error:
        raise TrainingError(f"Delete crop {file.name}: {error}.") from error
