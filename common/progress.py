"""How long operations say where they are."""

from spred_reid.trainer.job import Meter, Report

__all__ = ["Meter", "Report", "quiet"]


def quiet(task: str, done: float, total: float) -> None:
    """A report that goes nowhere."""
