import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

from spred_reid.indexer import quantize
from spred_reid.indexer.embedder import Embedder
from spred_reid.indexer.query_embedder import Batcher, QueryEmbedder
from spred_reid.service.device import cuda_fault
from spred_reid.service.updates.building.precision import choose
from spred_reid.trainer.job import Workspace
from spred_reid.trainer.models.backbones import Backbone
from spred_reid.trainer.models.export import Served, export
from spred_reid.trainer.models.network import Network
from support import encode, reopen, wait_for

PIXELS = np.random.default_rng(0).integers(0, 255, (6, 32, 16, 3), np.uint8)
FILES = [encode(Image.fromarray(pixels)) for pixels in PIXELS]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A small network with layer scales: its graphs, and what torch makes of PIXELS."""
    torch.manual_seed(0)
    shape = {"patch_size": 8, "embed_dim": 96, "depth": 2, "init_values": 0.3}
    network = Network(Backbone("vit_tiny_patch16_224", 8, 2, 0, overrides=shape))
    for block in network.encoder.model.blocks:
        for weight in block.parameters():
            weight.data += 0.1 * torch.randn_like(weight)
    folder = tmp_path_factory.mktemp("graphs")
    export(network, (32, 16), folder / "float32")
    assert quantize.to_int8(folder / "float32", folder / "int8")
    assert quantize.to_float16(folder / "float32", folder / "float16")
    return folder, Served(network)(torch.tensor(PIXELS)).detach().numpy()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("precision", "least"), [("float32", 0.99999), ("float16", 0.9999), ("int8", 0.995)]
)
def test_every_graph_agrees_with_torch(exported, device, precision, least):
    if device == "cuda" and (fault := cuda_fault("onnxruntime")):
        pytest.skip(fault)
    folder, reference = exported
    embedder = Embedder((folder / precision).read_bytes(), on_gpu=device == "cuda", cores=2)
    assert (embedder.precision, embedder.on_gpu) == (precision, device == "cuda")
    assert np.sum(embedder.embed_files(FILES) * reference, axis=1).min() > least
    embedder.batched = True
    assert np.sum(embedder.embed_files(FILES * 30) * np.tile(reference, (30, 1)), 1).min() > least


def test_a_query_gets_one_vector_however_many_others_there_are(exported):
    graph, image = (exported[0] / "int8").read_bytes(), Image.fromarray(PIXELS[0])
    queries = QueryEmbedder(lambda n: Embedder(graph, on_gpu=False, cores=2, threads=n), cores=2)
    alone = queries.embed(image)
    with ThreadPoolExecutor(4) as pool:
        crowded = list(pool.map(lambda n: queries.embed(image, busy=n % 2), range(40)))
    assert all(np.array_equal(alone, vector) for vector in crowded)


@pytest.mark.parametrize("fails", [False, True])
def test_queries_that_wait_share_the_next_run_and_its_fate(fails):
    sizes, go = [], threading.Event()

    def run(pixels):
        sizes.append(len(pixels))
        go.wait()
        if fails and len(sizes) == 2:
            raise MemoryError
        return pixels.sum(axis=(1, 2))

    batcher = Batcher(run)
    with ThreadPoolExecutor(6) as pool:
        first = pool.submit(batcher.embed, PIXELS[0])
        wait_for(lambda: sizes)
        rest = [pool.submit(batcher.embed, pixels) for pixels in PIXELS[1:]]
        wait_for(lambda: len(batcher._waiting) == 5)
        go.set()
    assert sizes == [1, 5]
    assert np.array_equal(first.result(), PIXELS[0].sum(axis=(0, 1)))
    if fails:
        assert all(isinstance(future.exception(), MemoryError) for future in rest)
    else:
        assert np.array_equal([future.result() for future in rest], PIXELS[1:].sum(axis=(1, 2)))


def test_a_batch_that_does_not_fit_in_memory_is_halved(exported, monkeypatch):
    folder, reference = exported
    embedder = Embedder((folder / "float32").read_bytes(), on_gpu=False, cores=1)

    def limited(pixels, run=embedder._run_whole):
        if len(pixels) > 2:
            raise RuntimeError("Failed to allocate memory for requested buffer of size 1024")
        return run(pixels)

    monkeypatch.setattr(embedder, "_run_whole", limited)
    assert embedder.run(PIXELS) == pytest.approx(reference, abs=1e-3)


def test_a_gpu_that_cannot_run_the_model_does_not_lose_the_training(
    exported, empty, tmp_path, monkeypatch
):
    def cpu_only(graph, *, on_gpu, cores):
        if on_gpu:
            raise RuntimeError("no kernel image is available")
        return Embedder(graph, on_gpu=False, cores=cores)

    monkeypatch.setattr("spred_reid.service.updates.building.precision.uses_gpu", lambda *_: True)
    monkeypatch.setattr("spred_reid.service.updates.building.precision.Embedder", cpu_only)
    workspace, notes = Workspace(tmp_path), []
    shutil.copy(exported[0] / "float32", workspace.graph)
    np.save(workspace.parity_vectors, exported[1])
    lenient = reopen(empty, gate_collapse_cosine=0.9999)  # The weights are random.
    chosen = choose(lenient, workspace, FILES, notes.append)
    assert (list(chosen.paths), chosen.parity.passed) == (["graph"], True)
    assert "no kernel image" in notes[0]
