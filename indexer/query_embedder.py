"""Embed queries as soon as possible when they are few, and as many as possible when not."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np
from PIL import Image

from spred_reid.indexer import images
from spred_reid.indexer.arrays import Pixels, Vectors
from spred_reid.indexer.embedder import Embedder

_MOST_THREADS = 4  # one small picture keeps no more busy
_CROWD_LINGERS = 0.5  # seconds


class QueryEmbedder:
    """A lone query spreads over the cores. A crowd takes one each, or on a GPU makes batches."""

    def __init__(self, load: Callable[[int], Embedder], cores: int) -> None:
        """`load` is given the number of threads that a run may take."""
        self.narrow = narrow = load(1)
        self._wide = narrow if narrow.on_gpu or cores == 1 else load(min(cores, _MOST_THREADS))
        self._batcher = Batcher(narrow.run) if narrow.batched else None
        self._alone = threading.Lock()
        self._crowded_until = 0.0

    def embed(self, image: Image.Image, *, busy: bool = False) -> Vectors:
        """`busy` says that other work needs cores, which spinning threads would starve."""
        if self._batcher:
            return self._batcher.embed(images.resize(image, self.narrow.size))
        if not self._alone.acquire(blocking=False):
            self._crowded_until = time.monotonic() + _CROWD_LINGERS
            return self.narrow.embed(image)
        try:
            crowded = busy or time.monotonic() < self._crowded_until
            return (self.narrow if crowded else self._wide).embed(image)
        finally:
            self._alone.release()


class Batcher:
    """Pictures that arrive during one run go together in the next, so none waits for company."""

    def __init__(self, run: Callable[[Pixels], Vectors]) -> None:
        self._run, self._running = run, threading.Lock()
        self._waiting: deque[tuple[Pixels, Future[Vectors]]] = deque()

    def embed(self, pixels: Pixels) -> Vectors:
        own: Future[Vectors] = Future()
        self._waiting.append((pixels, own))
        with self._running:
            if not own.done():
                self._run_waiting()
        return own.result()

    def _run_waiting(self) -> None:
        batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            vectors = self._run(np.stack([pixels for pixels, _ in batch]))
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), vector in zip(batch, vectors, strict=True):
                future.set_result(vector)
