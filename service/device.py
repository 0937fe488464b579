"""Whether this installation computes on a GPU."""

from spred_reid.common.errors import NoCudaError, ReidError
from spred_reid.indexer.embedder import has_gpu
from spred_reid.service.settings import Settings


def uses_gpu(settings: Settings) -> bool:
    """Raises when CUDA is demanded and absent: only `auto` falls back to the CPU."""
    if settings.device == "cuda" and not has_gpu():
        raise ReidError(str(NoCudaError()))
    return settings.device != "cpu" and has_gpu()
