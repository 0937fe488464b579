"""A release's files, stored with checksums and checked whenever they are loaded."""

import hashlib
from pathlib import Path
from typing import Literal

from spred_reid.catalog.releases import Release
from spred_reid.common.errors import ConflictError, DamagedError
from spred_reid.indexer.embedder import Embedder
from spred_reid.indexer.travel import TravelTimes
from spred_reid.service.device import uses_gpu
from spred_reid.service.installation import Installation

Artifact = Literal["graph", "gpu_graph", "checkpoint", "danet", "travel"]


def store(installation: Installation, paths: dict[Artifact, Path]) -> dict[str, dict[str, str]]:
    """Store files, and return the record of them that a release keeps."""
    record = {}
    installation.stores.advance()
    for name, path in paths.items():
        data = path.read_bytes()
        blob = installation.blobs.add("releases", data)
        record[str(name)] = {"blob": blob, "sha256": hashlib.sha256(data).hexdigest()}
    return record


def load(installation: Installation, release: Release, name: str) -> bytes:
    if not release.files:
        raise ConflictError(f"Release {release.id} has been pruned. Choose a newer one.")
    record = release.files[name]
    data = installation.blobs.get(record["blob"]) or b""
    if hashlib.sha256(data).hexdigest() != record["sha256"]:
        raise DamagedError(
            f"The {name} of release {release.id} is missing or damaged. "
            f"Put {installation.blobs.place}/{record['blob']} back, which `spred-reid restore "
            "BACKUP --files-only` does, or make another release live."
        )
    return data


def graph(installation: Installation, release: Release) -> bytes:
    """Return the release's graph that suits this machine."""
    on_gpu = "gpu_graph" in release.files and uses_gpu(installation.settings, "onnxruntime")
    return load(installation, release, "gpu_graph" if on_gpu else "graph")


def embedder(installation: Installation, source: Release | bytes, threads: int = 1) -> Embedder:
    """Load a release's graph, or a graph that is not yet a release."""
    settings = installation.settings
    data = graph(installation, source) if isinstance(source, Release) else source
    on_gpu = uses_gpu(settings, "onnxruntime")
    return Embedder(data, on_gpu=on_gpu, cores=settings.usable_cores, threads=threads)


def travel(installation: Installation, release: Release | None) -> TravelTimes:
    """Return the travel times that a release's update learned, which may be none."""
    if release and "travel" in release.files:
        return TravelTimes.from_bytes(load(installation, release, "travel"))
    return TravelTimes({})
