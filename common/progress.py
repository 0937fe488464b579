"""How long operations say where they are."""

from dataclasses import dataclass
from typing import Protocol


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
        self.report(self.task, self.done, max(self.done, self.total))


def quiet(task: str, done: float, total: float) -> None:
    """A report that goes nowhere."""
