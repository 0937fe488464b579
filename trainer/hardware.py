"""How training fits the machine: its cores, its precision and its GPU's memory."""

from collections.abc import Callable

import loky
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from spred_reid.common.errors import TrainingError


def keep_to_cpu_quota() -> None:
    """Torch counts the host's cores, of which a container may be allowed only a few."""
    torch.set_num_threads(min(torch.get_num_threads(), loky.cpu_count()))


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 is native here. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def fast_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))


def pass_size(device: torch.device) -> int:
    """Crops to embed at once. On a CPU, a small batch's activations stay in the cache."""
    return 512 if device.type == "cuda" else 16


class BatchSplitter:
    """Passes a batch through a network in as few parts as the GPU has memory for.

    Each part's activations are dropped, and computed again for the backward pass. The loss still
    sees the whole batch, so its mining and its gradient are those of the full size.
    """

    def __init__(self) -> None:
        self.parts = 1

    def forward(self, network: Callable[[Tensor], Tensor], pixels: Tensor) -> Tensor:
        with fast_precision(pixels.device):
            if self.parts == 1:
                return network(pixels)
            parts = pixels.chunk(self.parts)
            return torch.cat([checkpoint(network, part, use_reentrant=False) for part in parts])

    def retry[T](self, work: Callable[[], T], batch_size: int) -> T:
        """Do work that calls `forward`, halving the parts from now on if memory runs out."""
        while True:
            try:
                return work()
            except torch.OutOfMemoryError:
                self.parts *= 2
            if self.parts > batch_size:
                raise TrainingError(
                    "The GPU has too little free memory to train. Stop what else is using it, "
                    "choose a smaller backbone, or set SPRED_DEVICE=cpu."
                )
