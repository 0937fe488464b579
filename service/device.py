"""Find out, by trying, which runtimes can compute on this machine's GPU.

They can disagree: faiss is built on CUDA 12, while ONNX Runtime and torch need CUDA 13. Each is
tried once, in a child process, because a broken driver can abort the process that calls it.
"""

import ctypes
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Literal

from spred_reid.common.errors import NoCudaError
from spred_reid.service.settings import Settings

type Runtime = Literal["onnxruntime", "faiss", "torch"]

JOBS: dict[Runtime, str] = {"onnxruntime": "embedding", "faiss": "search", "torch": "training"}
PROBES: dict[Runtime, list[str]] = {
    "onnxruntime": ["-m", "spred_reid.indexer.cuda_probe", "onnxruntime"],
    "faiss": ["-m", "spred_reid.indexer.cuda_probe", "faiss"],
    "torch": ["-m", "spred_reid.trainer.cuda_probe"],
}
DRIVER = "libcuda.so.1"
TIMEOUT = 180  # seconds, since the first import of torch from a cold disk is slow
_COLOURS = re.compile("\x1b\\[[0-9;]*m")
_NO_DRIVER = "No NVIDIA driver is installed, or the container was started without `--gpus all`."


@dataclass(frozen=True)
class Choice:
    """Where one runtime computes, and why."""

    runtime: Runtime
    device: Literal["cpu", "cuda"]
    reason: str


def choose(settings: Settings, runtime: Runtime) -> Choice:
    if settings.device == "cpu":
        return Choice(runtime, "cpu", "SPRED_DEVICE is cpu.")
    if fault := cuda_fault(runtime):
        return Choice(runtime, "cpu", fault)
    return Choice(runtime, "cuda", "A trial computation ran on the GPU.")


def uses_gpu(settings: Settings, runtime: Runtime) -> bool:
    """Raise if CUDA is demanded and fails. Search is exempt, as it is quick on a CPU too."""
    choice = choose(settings, runtime)
    if settings.device == "cuda" and choice.device == "cpu" and runtime != "faiss":
        raise NoCudaError(runtime, choice.reason)
    return choice.device == "cuda"


def survey(settings: Settings) -> list[Choice]:
    """Choose for every runtime that is installed here. A small server has no torch."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda runtime: choose(settings, runtime), filter(find_spec, JOBS)))


def warnings(settings: Settings) -> list[str]:
    """Say which work has fallen back to the CPU, in one sentence for each reason.

    A machine that has no GPU is not at fault, unless the settings demand one.
    """
    jobs: dict[str, list[str]] = {}
    for choice in survey(settings):
        expected = choice.reason == _NO_DRIVER and settings.device == "auto"
        if choice.device == "cpu" != settings.device and not expected:
            jobs.setdefault(choice.reason, []).append(JOBS[choice.runtime])
    return [f"The CPU is used for {', '.join(names)}. {reason}" for reason, names in jobs.items()]


@cache
def cuda_fault(runtime: Runtime) -> str | None:
    """Return why a runtime cannot use the GPU, or None if it can."""
    try:
        ctypes.CDLL(DRIVER)  # Loading it calls nothing in it, and spares most machines the trial.
    except OSError:
        return _NO_DRIVER
    command = [sys.executable, "-P", *PROBES[runtime]]
    try:
        trial = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=TIMEOUT
        )
    except subprocess.TimeoutExpired:
        return f"A trial of {runtime} on the GPU did not end within {TIMEOUT} seconds."
    if not trial.returncode:
        return None
    ending = "failed" if trial.returncode > 0 else f"died ({signal.strsignal(-trial.returncode)})"
    # The frames of a traceback are indented, and say nothing of the cause.
    lines = (line for line in trial.stderr.splitlines() if not line.startswith((" ", "Traceback")))
    said = " ".join(_COLOURS.sub("", " ".join(lines)).split())
    return f"A trial of {runtime} on the GPU {ending}: {said[:600]}"
