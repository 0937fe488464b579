"""A job's tracks, decoded once, and passes of a network over them."""

import os
import tempfile
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from spred_reid.common import errors
from spred_reid.common.errors import TrainingError
from spred_reid.indexer import images
from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.classes import class_sums
from spred_reid.trainer.data.frames import representative
from spred_reid.trainer.hardware import BatchSplitter, pass_size

FRAMES_PER_TRACK = 4
_MAX_FRAMES = 200_000  # above which tracks keep fewer each
_SHARE_OF_GPU = 0.25


class TrackDataset:
    """Kept in a nameless file beside the images, so that a big night need not fit in memory."""

    def __init__(
        self, files: Sequence[Sequence[Path]], size: tuple[int, int], device: torch.device
    ) -> None:
        """`files` holds each track's frames."""
        self.size, self.device = size, device
        each = int(np.clip(_MAX_FRAMES // len(files), 1, FRAMES_PER_TRACK))
        self._counts = np.array([min(len(track), each) for track in files])
        self._starts = self._counts.cumsum() - self._counts
        self.cut = np.zeros(len(files), np.bool_)
        """The tracks of which only the first frame, the most typical, may be drawn."""
        self._frame_bytes = 3 * size[0] * size[1]
        with tempfile.TemporaryFile(dir=files[0][0].parent) as backing:
            self._file = os.dup(backing.fileno())
        weakref.finalize(self, os.close, self._file)

        def load(rows: Ids) -> None:
            for row in rows:
                frames = [_decode(file) for file in files[row]]
                kept = [images.resize(frames[n], size) for n in representative(frames, each)]
                self._write(np.stack(kept).tobytes(), self._starts[row])

        threads = min(torch.get_num_threads(), 8)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(load, np.array_split(np.arange(len(files)), threads)))

        self._on_gpu, every = None, torch.arange(int(self._counts.sum()))
        free = torch.cuda.mem_get_info()[0] if device.type == "cuda" else 0
        if len(every) * self._frame_bytes < _SHARE_OF_GPU * free:
            self._on_gpu = torch.cat([self[part] for part in every.split(4096)])

    def __len__(self) -> int:
        return len(self._counts)

    def __getitem__(self, frames: Tensor) -> Tensor:
        """(B, H, W, 3) uint8 pixels on the training device."""
        if self._on_gpu is not None:
            return self._on_gpu[frames]
        return self.read(frames.tolist()).to(self.device)

    def read(self, frames: Sequence[int]) -> Tensor:
        """The same on the CPU. Threads and forked processes may call it at once."""
        pixels = np.empty((len(frames), *self.size, 3), np.uint8)
        for frame, target in zip(frames, pixels, strict=True):
            os.preadv(self._file, [target.data], frame * self._frame_bytes)
        return torch.from_numpy(pixels)

    def draw(self, rows: Ids, rng: np.random.Generator) -> Ids:
        """Choose a frame of each of these tracks at random."""
        frames: Ids = self._starts[rows] + rng.integers(np.where(self.cut, 1, self._counts)[rows])
        return frames

    def embed(
        self,
        embed: Callable[[Tensor], Tensor],
        advance: Callable[[int], None],
        rows: Ids | None = None,
        frames_per_track: int = 1,
    ) -> Tensor:
        """Return for some tracks, or for all, the mean feature of their first few frames."""
        features, owners = self.embed_frames(embed, advance, rows, frames_per_track)
        sizes = torch.as_tensor(np.bincount(owners)[:, None], device=self.device)
        return class_sums(features, owners).div_(sizes)

    @torch.no_grad()
    def embed_frames(
        self,
        embed: Callable[[Tensor], Tensor],
        advance: Callable[[int], None],
        rows: Ids | None = None,
        frames_per_track: int = 1,
    ) -> tuple[Tensor, Ids]:
        """Return the features of tracks' first few frames, and each one's place in `rows`."""
        rows = np.arange(len(self)) if rows is None else rows
        counts = self._counts[rows].clip(max=frames_per_track)
        owners = np.arange(len(rows)).repeat(counts)
        frames = (self._starts[rows] - counts.cumsum() + counts)[owners] + np.arange(len(owners))
        features, done, splitter = torch.empty(0), 0, BatchSplitter()
        for part in torch.as_tensor(frames, device=self.device).split(pass_size(self.device)):
            found = splitter.retry(partial(splitter.forward, embed, self[part]), len(part)).float()
            if not done:
                features = found.new_empty(len(frames), found.shape[1])
            features[done : done + len(part)] = found
            done += len(part)
            advance(len(part))
        if not features.isfinite().all():
            raise TrainingError(
                "The network's outputs are NaN or infinite, so nothing was published. "
                "Try a lower SPRED_LEARNING_RATE."
            )
        return features, owners

    def _write(self, data: bytes, frame: int) -> None:
        if os.pwrite(self._file, data, frame * self._frame_bytes) < len(data):
            raise TrainingError("The disk is full. Free some space, or take fewer crops.")


def _decode(file: Path) -> Image.Image:
    try:
        return images.decode(file.read_bytes())
    except errors.BadImageError as error:
        raise TrainingError(f"Delete crop {file.name}: {error}.") from error
