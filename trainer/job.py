"""What the trainer is asked to do and what it leaves behind. Importing this loads no torch."""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, Protocol, Self

Stage = Literal["learn", "export"]
Effort = Literal["quick", "full"]
BackboneName = Literal["small", "tiny"]
RecipeName = Literal["open"]
UNKNOWN = -1
"""The person of a crop that has no label."""


class Report(Protocol):
    def __call__(self, task: str, done: float, total: float) -> None:
        """Say how far a task has come."""


@dataclass
class Meter:
    """Adds up the work done on one task, and reports it."""

    report: Report
    task: str
    total: float
    done: float = 0

    def advance(self, work: float) -> None:
        self.done += work
        self.report(self.task, self.done, self.total)


class DeclinedError(Exception):
    """There is nothing to learn, or too little. The message says why, with the counts."""


class TrainingError(Exception):
    """Training cannot start or go on. The message gives cause and remedy."""


@dataclass(frozen=True)
class Job:
    """The lists describe the crops to learn from, row by row."""

    crop_ids: list[int]
    camera_ids: list[int]
    person_ids: list[int]
    held_out: list[bool]
    """Labelled crops that must not train. They only mark their clusters to be left out too."""
    probe_ids: list[int]
    """Crops to embed under each of `old_shares`, for the caller to choose between."""
    parity_ids: list[int]
    """Crops to embed with the final weights, for the caller to check the graph against."""
    old_shares: list[float]
    backbone: BackboneName
    device: Literal["auto", "cpu", "cuda"] = "auto"
    effort: Effort | None = None
    iterations: int | None = None
    learning_rate: float | None = None
    seed: int = 0


class Workspace:
    """The folder through which the trainer and its caller talk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # From the caller. The parent's files are absent in a first step.
        self.job = folder / "job.json"
        self.images = folder / "images"
        self.parent_checkpoint = folder / "parent.safetensors"
        self.parent_anchors = folder / "parent-anchors.npy"
        # From `learn`.
        self.learned = folder / "learned.safetensors"
        self.assignment = folder / "assignment.npy"  # each crop's class in the last round
        self.probe_vectors = folder / "probes.npy"  # (old shares, probes, D)
        # From `export`.
        self.checkpoint = folder / "checkpoint.safetensors"
        self.anchors = folder / "anchors.npy"
        self.graph = folder / "float32.onnx"
        self.parity_vectors = folder / "parity.npy"

    def image(self, crop_id: int) -> Path:
        return self.images / str(crop_id)

    def write_job(self, job: Job) -> None:
        self.job.write_text(json.dumps(asdict(job)))

    def read_job(self) -> Job:
        return Job(**json.loads(self.job.read_text()))


@dataclass(frozen=True)
class Event:
    """One line of the trainer's standard output."""

    kind: Literal["progress", "note", "declined", "failed"]
    text: str
    done: float = 0
    total: float = 0

    def emit(self) -> None:
        print(json.dumps(asdict(self)), file=sys.__stdout__, flush=True)

    @classmethod
    def parse(cls, line: str) -> Self:
        return cls(**json.loads(line))
