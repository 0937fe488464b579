"""The paper's sampler and augmentations. A view maps one (3, H, W) uint8 picture to another."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

from spred_reid.indexer.arrays import Ids
from spred_reid.trainer.classes import members
from spred_reid.trainer.data.dataset import TrackDataset
from spred_reid.trainer.data.sampler import CROPS_PER_PERSON

View = Callable[[Tensor], Tensor]
_PAPER_HEIGHT = 256
_ERASED = (152, 142, 127)  # what ImageNet's mean, written into a normalised picture, looks like
_affine = partial(functional.affine, angle=0.0, translate=[0, 0], scale=1.0, shear=[0.0, 0.0])
# Each takes a picture, a strength in (0, 1), and a sign.
_OPERATIONS: Sequence[Callable[[Tensor, float, int], Tensor]] = (
    lambda x, s, sign: x,
    lambda x, s, sign: functional.autocontrast(x),
    lambda x, s, sign: functional.equalize(x),
    lambda x, s, sign: functional.adjust_brightness(x, 0.05 + 0.9 * s),
    lambda x, s, sign: functional.adjust_saturation(x, 0.05 + 0.9 * s),
    lambda x, s, sign: functional.adjust_contrast(x, 0.05 + 0.9 * s),
    lambda x, s, sign: functional.adjust_sharpness(x, 0.05 + 0.9 * s),
    lambda x, s, sign: functional.posterize(x, 4 + int(4 * s)),
    lambda x, s, sign: functional.solarize(x, 256 - int(256 * s)),
    lambda x, s, sign: functional.rotate(x, sign * int(30 * s)),
    lambda x, s, sign: _affine(x, shear=[np.degrees(np.arctan(sign * 0.3 * s)), 0.0]),
    lambda x, s, sign: _affine(x, shear=[0.0, np.degrees(np.arctan(sign * 0.3 * s))]),
    lambda x, s, sign: _affine(x, translate=[int(sign * 0.3 * s * x.shape[2]), 0]),
    lambda x, s, sign: _affine(x, translate=[0, int(sign * 0.3 * s * x.shape[1])]),
)


def shifted(size: Sequence[int], padding: int = 10, mode: str = "constant") -> View:
    reach = round(padding * size[0] / _PAPER_HEIGHT)
    view: View = v2.Compose(
        [v2.RandomHorizontalFlip(), v2.RandomCrop(size, reach, padding_mode=mode)]
    )
    return view


def standard(size: Sequence[int]) -> list[View]:
    erase = v2.RandomErasing(scale=(0.02, 0.4), ratio=(0.3, 3.33), value=_ERASED)
    return [v2.Compose([shifted(size), erase])]


def weak_and_strong(size: Sequence[int]) -> list[View]:
    weak = shifted(size, 16, "reflect")
    return [weak, v2.Compose([weak, _distort, _cut_out])]


def batches(classes: Ids, camera_ids: Ids, size: int, rng: np.random.Generator) -> Iterator[Ids]:
    """Rows for endless batches: of each person one crop, and three from their other cameras."""
    people = [rows for rows in members(classes) if len(rows) > 1]
    per_batch = min(size // CROPS_PER_PERSON, len(people))

    def draw(rows: Ids) -> Ids:
        first = rng.choice(rows)
        others = rows[camera_ids[rows] != camera_ids[first]]
        others = others if len(others) else rows[rows != first]
        rest = rng.choice(others, CROPS_PER_PERSON - 1, replace=len(others) < CROPS_PER_PERSON)
        return np.append(first, rest)

    while True:
        order = rng.permutation(len(people))[: len(people) // per_batch * per_batch]
        for batch in order.reshape(-1, per_batch):
            yield np.concatenate([draw(people[person]) for person in batch])


class Viewer(Dataset[Tensor]):
    """Draws views of frames. Beside a GPU it does so in other processes, to keep up."""

    def __init__(self, dataset: TrackDataset, views: Sequence[View]) -> None:
        self._dataset, self._views = dataset, views
        self._plan: list[list[int]] = []
        workers = min(8, torch.get_num_threads()) if dataset.device.type == "cuda" else 0
        self._loader = DataLoader(
            self,
            batch_sampler=self._plan,
            num_workers=workers,
            pin_memory=bool(workers),
            persistent_workers=bool(workers),
            multiprocessing_context="fork" if workers else None,
        )

    def __getitem__(self, index: int) -> Tensor:
        picture = self._dataset.read([index])[0].permute(2, 0, 1)
        return torch.stack([view(picture).permute(1, 2, 0) for view in self._views])

    def show(self, frames: Ids) -> Iterator[Tensor]:
        """For each row of (count, B) frames, (views x B, H, W, 3) pixels, view after view."""
        self._plan[:] = frames.tolist()
        for pixels in self._loader:
            yield pixels.to(self._dataset.device, non_blocking=True).transpose(0, 1).flatten(0, 1)


def _distort(picture: Tensor) -> Tensor:
    for _ in range(2):
        operation, strength, sign, applies = (_below(n) for n in (len(_OPERATIONS), 9, 2, 2))
        if applies:
            picture = _OPERATIONS[operation](picture, (strength + 1) / 10, 2 * sign - 1)
    return picture


def _cut_out(picture: Tensor) -> Tensor:
    side = picture.shape[1] // 4
    top, left = (max(0, _below(length) - side // 2) for length in picture.shape[1:])
    picture = picture.clone()
    picture[:, top : top + side, left : left + side] = 127
    return picture


def _below(limit: int) -> int:
    return int(torch.randint(limit, ()))
