"""Where training runs, and at what precision."""

import torch

from spred_reid.common.errors import TrainingError


def choose_device(wanted: str) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise TrainingError(
            "CUDA was asked for, but torch cannot use it here. "
            "Check the NVIDIA driver with nvidia-smi, or set SPRED_DEVICE=auto."
        )
    return torch.device("cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu")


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
