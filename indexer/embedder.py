"""Run an exported graph with ONNX Runtime."""

import os
import re
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image

from spred_reid.common.errors import NoCudaError
from spred_reid.indexer import images
from spred_reid.indexer.arrays import Pixels, Vectors

_CUDA = "CUDAExecutionProvider"
_CPU = "CPUExecutionProvider"
_GPU_BATCH = 128
_OUT_OF_MEMORY = re.compile("Failed to allocate|out of memory|Available memory|ALLOC_FAILED")
_DECODERS = 6  # more threads that only decode would just contend for the interpreter


def open_session(graph: bytes, *, on_gpu: bool, threads: int) -> Any:
    """Load an ONNX model on the device asked for. Left alone, the runtime would use the CPU."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Spin between the operators of a run, but leave the cores alone between runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    providers: list[Any] = [_CPU]
    if on_gpu:
        onnxruntime.preload_dlls()
        # The default times every algorithm again for each new batch size.
        providers.insert(0, (_CUDA, {"cudnn_conv_algo_search": "HEURISTIC"}))
    session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
    if on_gpu and session.get_providers()[0] != _CUDA:
        raise NoCudaError("onnxruntime", "Its CUDA provider did not load.")
    return session


class Embedder:
    """A loaded, warmed graph. Safe to call from several threads.

    Only a float graph on a GPU takes batches. On a CPU they are hardly faster, and INT8 scales
    activations per run, so a vector would depend on its neighbours.
    """

    def __init__(self, graph: bytes, *, on_gpu: bool, cores: int, threads: int = 1) -> None:
        """One run takes `threads`, and `embed_files` fills `cores` with runs."""
        self._session, self.on_gpu = open_session(graph, on_gpu=on_gpu, threads=threads), on_gpu
        self.provider: str = self._session.get_providers()[0]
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
            with images.decoded(data) as image:
                return images.resize(image, self.size)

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
        """Embed (B, H, W, 3) pixels as (B, D), in halves if the device has too little memory."""
        try:
            return self._run_whole(pixels)
        except Exception as error:  # The runtime has no exception type for it.
            if len(pixels) == 1 or not _OUT_OF_MEMORY.search(str(error)):
                raise
        return np.concatenate([self.run(half) for half in np.array_split(pixels, 2)])

    def _run_whole(self, pixels: Pixels) -> Vectors:
        binding = self._session.io_binding()
        binding.bind_cpu_input("pixels", pixels)
        binding.bind_output("vectors", "cuda" if self.on_gpu else "cpu")
        self._session.run_with_iobinding(binding)
        vectors: Vectors = binding.copy_outputs_to_cpu()[0]
        return vectors


def _give_way() -> None:
    if sys.platform == "linux":  # elsewhere niceness belongs to the whole process
        os.nice(10)
