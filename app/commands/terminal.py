"""What the commands share. Results go to standard output, and all else to standard error."""

import getpass
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeRemainingColumn
from rich.table import Table

if TYPE_CHECKING:
    from pydantic import BaseModel

    from spred_reid.common.progress import Report
    from spred_reid.service.evaluation.gates import Gate
    from spred_reid.service.installation import Installation

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Id = Annotated[int, typer.Argument(metavar="ID", help="As `list` shows it.", min=0, max=2**63 - 1)]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what is understood; store nothing.")]
Encoding = Annotated[
    str | None, typer.Option(help="The encoding of text that is not Unicode or Windows-1252.")
]
IdentityField = Annotated[
    str | None, typer.Option(help="The field of the annotations that names people.")
]
Case = Annotated[str | None, typer.Option(help="A case's name, for the audit log.")]
Reason = Annotated[str | None, typer.Option(help="The reason, for the audit log.")]
NOTHING_USABLE = 2  # an exit code

# The settings that a throwaway installation inherits, besides the gates'. They say how to compute
# and never where to store or send. A setting that is added later is left out until it is listed.
_INHERITED = {
    "device", "cores", "timezone", "false_match_rate", "recipe", "backbone", "weights_dir",
    "checkpoint", "afresh", "deadline", "effort", "iterations", "learning_rate",
    "danet_iterations", "seed", "min_pending_crops", "max_pending_crops",
}  # fmt: skip

# Markup is off, so that a name such as [red] stays text. Sentences are never broken into lines.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def open_installation(*, outdated_too: bool = False, **overrides: object) -> Installation:
    """Open the configured installation. Each override that is not None replaces a setting."""
    from spred_reid.service.installation import Installation
    from spred_reid.service.logs import configure_logs
    from spred_reid.service.settings import Settings

    configure_logs()
    settings = Settings.load(**{k: v for k, v in overrides.items() if v is not None})
    return Installation(settings, outdated_too=outdated_too).used_by(_user())


@contextmanager
def throwaway_installation(home: Path | None = None) -> Iterator[Path]:
    """Make a new, embedded installation the configured one, here and in child processes.

    The block runs in a temporary folder, which is given and which hides spred.toml, so make
    relative paths absolute first. The installation goes with the folder unless `home` is named.
    """
    from spred_reid.service.settings import Settings

    configured = Settings.load().model_dump(mode="json", exclude_unset=True, exclude_none=True)
    inherited = {k: v for k, v in configured.items() if k in _INHERITED or k.startswith("gate_")}
    home, before = home and home.absolute(), dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="spred-") as name, chdir(name):
        folder = Path.cwd()
        settings = inherited | {"home": home or folder / "home", "schedule": "off"}
        try:
            for variable in before:
                if variable.upper().startswith(("SPRED_", "PROMETHEUS_MULTIPROC_DIR")):
                    del os.environ[variable]
            os.environ.update({f"SPRED_{key.upper()}": str(v) for key, v in settings.items()})
            yield folder
        finally:
            for key in settings:
                os.environ.pop(f"SPRED_{key.upper()}", None)
            os.environ.update(before)


def _user() -> str:
    try:
        return f"{getpass.getuser()} (command line)"
    except KeyError, OSError:  # a container's user may have no name
        return "command line"


@contextmanager
def progress() -> Iterator[Report]:
    """Show a bar with the time left for each task, or in a log a line at every tenth."""
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    tasks: dict[str, TaskID] = {}
    with Progress(
        *columns, console=err, disable=not err.is_terminal, speed_estimate_period=600
    ) as bars:

        def report(task: str, done: float, total: float) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(task, total=total)
            bar = bars.tasks[tasks[task]]
            if done < bar.completed:  # the task has begun again
                bars.reset(bar.id)
            tenth_passed = int(10 * done / total) > int(10 * bar.completed / total)
            bars.update(bar.id, completed=done, total=total)
            if bars.disable and tenth_passed and (bar.time_remaining or 0) > 3:
                err.print(f"{task}: {done / total:.0%}, {bar.time_remaining:.0f} s left")

        yield report


def print_json(result: BaseModel | Sequence[BaseModel], exclude: set[str] | None = None) -> None:
    def plain(model: BaseModel) -> object:
        return model.model_dump(mode="json", by_alias=True, exclude=exclude)

    print(
        json.dumps(list(map(plain, result)) if isinstance(result, Sequence) else plain(result)),
        flush=True,
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*("" if cell is None else str(cell) for cell in row))
    out.print(table, soft_wrap=False)


def print_gates(gates: Sequence[Gate]) -> None:
    words = {True: "passed", False: "FAILED", None: "unmeasured"}
    print_table(["gate", "result", "detail"], [(g.name, words[g.passed], g.detail) for g in gates])
