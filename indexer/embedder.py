"""Run an exported graph with ONNX Runtime."""

import os
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any, Literal

import numpy as np
import onnxruntime
from PIL import Image

from spred_reid.common.errors import NoCudaError
from spred_reid.indexer import images
from spred_reid.indexer.arrays import Pixels, Vectors

_CUDA = "CUDAExecutionProvider"
_CPU = "CPUExecutionProvider"
_GPU_BATCH = 128
_DECODERS = 6  # more threads that only decode would just contend for the interpreter


def has_gpu() -> bool:
    """Whether a CUDA device is present. ONNX Runtime lists its CUDA provider even without one."""
    import faiss

    return bool(faiss.get_num_gpus())


class Embedder:
    """A loaded, warmed graph. Safe to call from several threads.

    Only a float graph on a GPU takes batches. On a CPU they are hardly faster, and INT8 scales
    activations per run, so a vector would depend on its neighbours.
    """

    def __init__(
        self, graph: bytes, *, device: Literal["auto", "cpu", "cuda"], cores: int, threads: int = 1
    ) -> None:
        """A run takes `threads`; `embed_files` fills `cores` with runs."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Spin between the operators of a run, but leave the cores alone between runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers: list[Any] = [_CPU]
        if device != "cpu" and has_gpu():
            onnxruntime.preload_dlls()
            # The default times every algorithm again for each new batch size.
            providers.insert(0, (_CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}))
        self._session = onnxruntime.InferenceSession(graph, options, providers=providers)
        self._session.disable_fallback()
        self.provider: str = self._session.get_providers()[0]
        self.on_gpu = self.provider == _CUDA
        if device == "cuda" and not self.on_gpu:
            raise NoCudaError
        _, height, width, _ = self._session.get_inputs()[0].shape
        self.size = (height, width)
        notes = self._session.get_modelmeta().custom_metadata_map
        self.precision: str = notes.get("precision", "float32")
        self.batched = self.on_gpu and self.precision != "int8"
        self._cores = cores
        self.dimensions = len(self.embed(Image.new("RGB", (width, height))))

    @property
    def chunk_size(self) -> int:
        """How many files keep it busy for a second or two."""
        return 16 * _GPU_BATCH if self.batched else 48 * self._cores

    def embed(self, image: Image.Image) -> Vectors:
        """The (D,) vector of a decoded image."""
        vector: Vectors = self.run(images.resize(image, self.size)[None])[0]
        return vector

    def embed_files(self, files: Iterable[bytes]) -> Vectors:
        """The (N, D) vectors of encoded images. This is bulk work, and gives way to queries."""

        def read(data: bytes) -> Pixels:
            return images.resize(images.decode(data), self.size)

        vectors = [np.empty((0, self.dimensions), np.float32)]
        workers = min(self._cores, _DECODERS) if self.batched else self._cores
        with ThreadPoolExecutor(workers, initializer=_give_way) as pool:
            if self.batched:
                decoded = pool.map(read, files)  # which goes on while a batch runs
                vectors += (self.run(np.stack(batch)) for batch in batched(decoded, _GPU_BATCH))
            else:
                vectors += pool.map(lambda data: self.run(read(data)[None]), files)
        return np.concatenate(vectors)

    def run(self, pixels: Pixels) -> Vectors:
        """From (B, H, W, 3) to (B, D). Bytes go to the device, and only vectors come back."""
        binding = self._session.io_binding()
        binding.bind_cpu_input("pixels", pixels)
        binding.bind_output("vectors", "cuda" if self.on_gpu else "cpu")
        self._session.run_with_iobinding(binding)
        vectors: Vectors = binding.copy_outputs_to_cpu()[0]
        return vectors


def _give_way() -> None:
    if sys.platform == "linux":  # elsewhere niceness belongs to the whole process
        os.nice(10)
