"""Choose the fastest graphs that agree with torch: one for a CPU, and on a GPU one for that too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spred_reid.indexer import quantize
from spred_reid.indexer.embedder import Embedder
from spred_reid.service.device import uses_gpu
from spred_reid.service.evaluation import gates
from spred_reid.service.evaluation.gates import Gate
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts
from spred_reid.trainer.job import Workspace


@dataclass(frozen=True)
class Graphs:
    paths: dict[artifacts.Artifact, Path]
    embedder: Embedder
    """Of the one that this machine would serve."""
    parity: Gate


def choose(
    installation: Installation,
    workspace: Workspace,
    files: Sequence[bytes],
    note: Callable[[str], None],
) -> Graphs:
    """Each is checked on its own kind of device, against what torch made of these image files."""
    settings, reference = installation.settings, np.load(workspace.parity_vectors)

    def fastest(
        name: artifacts.Artifact,
        convert: Callable[[Path, Path], bool],
        load: Callable[[bytes], Embedder],
    ) -> Graphs:
        fast = workspace.folder / f"fast_{name}.onnx"
        for path in [fast] * convert(workspace.graph, fast) + [workspace.graph]:
            embedder = load(path.read_bytes())
            parity = gates.parity(
                embedder.embed_files(files), reference, embedder.precision, settings
            )
            if parity.passed:
                break
            note(f"{embedder.precision} fails parity. {parity.detail}")
        return Graphs({name: path}, embedder, parity)

    cores = settings.usable_cores
    cpu = fastest("graph", quantize.to_int8, lambda g: Embedder(g, on_gpu=False, cores=cores))
    if not uses_gpu(settings, "onnxruntime"):
        return cpu
    try:
        gpu = fastest(
            "gpu_graph", quantize.to_float16, lambda g: Embedder(g, on_gpu=True, cores=cores)
        )
    except Exception as error:  # The runtime's errors share no base, and training must not be lost.
        note(f"The GPU could not run the model, so the release has only the CPU's. {error}")
        return cpu
    detail = f"{gpu.parity.detail} {cpu.parity.detail}"
    parity = Gate(name="parity", passed=gpu.parity.passed and cpu.parity.passed, detail=detail)
    return Graphs(cpu.paths | gpu.paths, gpu.embedder, parity)
