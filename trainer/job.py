"""What the trainer is asked to do and what it leaves behind. Importing this loads no torch."""

import json
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Self

Stage = Literal["estimate", "learn", "export"]
QuestionKind = Literal["join", "split", "link", "random"]
Effort = Literal["quick", "full"]
BackboneName = Literal["small", "base", "resnet50", "tiny"]
RecipeName = Literal["open", "spred", "spred-strong"]
UNKNOWN = -1
"""The person of a crop that has no label."""


@dataclass(frozen=True)
class Job:
    """The lists describe the crops to learn from, row by row."""

    crop_ids: list[int]
    track_ids: list[int]
    """Shared by the crops of a track, and unique to a crop that has none."""
    camera_ids: list[int]
    person_ids: list[int]
    held_out: list[bool]
    """Labelled crops that must not train. They only mark their clusters to be left out too."""
    backbone: BackboneName
    times: list[float | None] = field(default_factory=list)
    """When each crop was captured, in epoch seconds, or nothing if none is dated."""
    replay_ids: list[int] = field(default_factory=list)
    """Crops that the parent learned from at other sites, on which it is the student's target."""
    evaluation_ids: list[int] = field(default_factory=list)
    """Crops to embed under each of `old_shares`, for the caller to choose between."""
    parity_ids: list[int] = field(default_factory=list)
    """Crops to embed with the final weights, for the caller to check the graph against."""
    old_shares: list[float] = field(default_factory=list)
    same_tracks: list[list[int]] = field(default_factory=list)
    different_tracks: list[list[int]] = field(default_factory=list)
    """Pairs of tracks that are known to show one person, and two."""
    earlier_tracks: list[int] = field(default_factory=list)
    """Held-out tracks from other nights, whose people may well be absent from this one."""
    unnamed_ids: list[int] = field(default_factory=list)
    """People whom nobody has told apart from the rest, so that each may be one of the others."""
    recipe: RecipeName = "open"
    follows: bool = False
    """Whether there is a parent to learn on from."""
    other_sites: bool = True
    """Whether some site sent none of these crops, and so could be forgotten."""
    weights_folder: str | None = None
    checkpoint: str | None = None
    """The user's own weights, for a step that has no parent."""
    deadline: float | None = None
    """When the whole update should be over, in seconds since the epoch."""
    gallery_crops: int = 0
    gate_crops: int = 0
    """How many crops the caller will embed before then, to serve and to judge without labels."""
    device: Literal["cpu", "cuda"] = "cpu"
    effort: Effort | None = None
    iterations: int | None = None
    learning_rate: float | None = None
    danet_iterations: int | None = None
    seed: int = 0


class Workspace:
    """The folder through which the trainer and its caller talk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # From the caller. The parent's files are absent in a first step.
        self.job = folder / "job.json"
        self.images = folder / "images"
        self.parent_checkpoint = folder / "parent.safetensors"
        self.parent_anchors = folder / "parent-anchors.safetensors"
        self.parent_danet = folder / "parent-danet.safetensors"
        # From `estimate`, the time that an update would take; from `learn`, that training took.
        self.seconds = folder / "seconds.txt"
        # From `learn`.
        self.savepoint = folder / "savepoint.pt"  # from which a run that was killed goes on
        self.learned = folder / "learned.safetensors"
        self.assignment = folder / "assignment.npy"  # each crop's class in the last round
        self.evaluation_vectors = folder / "evaluation.npy"  # (old shares, crops, D)
        self.old_share = folder / "old-share.txt"  # instead, from a recipe that sets its own
        self.links = folder / "links.json"  # [crop id, crop id, strength] of likely matches
        self.questions = folder / "questions.json"  # [crop id, crop id, kind], in the order to ask
        self.danet = folder / "danet.safetensors"
        # From `export`.
        self.checkpoint = folder / "checkpoint.safetensors"
        self.anchors = folder / "anchors.safetensors"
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
