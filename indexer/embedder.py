"""Run an exported graph with ONNX Runtime."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import onnxruntime
from PIL import Image

from spred_reid.indexer import images
from spred_reid.indexer.arrays import Pixels, Vectors

_CUDA = "CUDAExecutionProvider"
_CPU = "CPUExecutionProvider"
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class NoCudaError(RuntimeError):
    def __init__(self) -> None:
        super().__init__(
            "CUDA was asked for, but ONNX Runtime cannot use it here. "
            "Check the NVIDIA driver with nvidia-smi, or set SPRED_DEVICE=auto."
        )


def has_gpu() -> bool:
    """Whether a CUDA device is present. ONNX Runtime lists its CUDA provider even without one."""
    import faiss

    return bool(faiss.get_num_gpus())


class Embedder:
    """A loaded, warmed graph. Safe to call from several threads.

    Images run one at a time: dynamic INT8 scales activations per run, so batching would make a
    vector depend on its neighbours. With `bulk`, each run takes one thread and `embed_files`
    runs one per core, for throughput; otherwise a run spreads over the cores, for latency. Only
    a float graph on a GPU takes batches.
    """

    def __init__(
        self, graph: bytes, *, device: Literal["auto", "cpu", "cuda"], bulk: bool = False
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if bulk else min(CORES, 4)
        # Spin between the operators of a run, but leave the cores alone between runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = [_CPU]
        if device != "cpu" and has_gpu():
            onnxruntime.preload_dlls()
            providers.insert(0, _CUDA)
        self._session = onnxruntime.InferenceSession(graph, options, providers=providers)
        self._session.disable_fallback()
        self.provider: str = self._session.get_providers()[0]
        self.on_gpu = self.provider == _CUDA
        if device == "cuda" and not self.on_gpu:
            raise NoCudaError
        _, height, width, _ = self._session.get_inputs()[0].shape
        self.size = (height, width)
        quantised = self._session.get_modelmeta().producer_name == "onnx.quantize"
        self._batched = self.on_gpu and not quantised
        # Beyond a few threads, decoding alone only contends for the interpreter.
        self._parallel_runs = (min(CORES, 4) if self._batched else CORES) if bulk else 1
        self.dimensions = len(self.embed(Image.new("RGB", (width, height))))

    def embed(self, image: Image.Image) -> Vectors:
        """The (D,) vector of a decoded image."""
        vector: Vectors = self._run(images.resize(image, self.size)[None])[0]
        return vector

    def embed_files(self, files: Iterable[bytes]) -> Vectors:
        """The (N, D) vectors of encoded images, which on a GPU make one batch."""

        def read(data: bytes) -> Pixels:
            return images.resize(images.decode(data), self.size)

        with ThreadPoolExecutor(self._parallel_runs) as pool:
            if self._batched and (pixels := list(pool.map(read, files))):
                return self._run(np.stack(pixels))
            vectors = list(pool.map(lambda data: self._run(read(data)[None]), files))
        return np.array(vectors, dtype=np.float32).reshape(-1, self.dimensions)

    def _run(self, pixels: Pixels) -> Vectors:
        vectors: Vectors = self._session.run(None, {"pixels": pixels})[0]
        return vectors
