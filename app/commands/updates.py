"""Commands that run or cancel an update, and download pretrained weights."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Json, err, out
from spred_reid.common.errors import InvalidInputError, ReidError, TrainingError
from spred_reid.trainer.job import BackboneName, Effort, RecipeName

if TYPE_CHECKING:
    from spred_reid.service.updates.estimate import Estimate

Recipe = Annotated[
    RecipeName | None, typer.Option(help="The training method. By default it is `open`.")
]
Backbone = Annotated[
    BackboneName | None,
    typer.Option(help="The network. By default the live release's, or `small`."),
]
EffortOption = Annotated[
    Effort | None, typer.Option(help="By default `full` on a GPU, and `quick` on a CPU.")
]
Iterations = Annotated[
    int | None,
    typer.Option(min=1, max=10**7, help="The training steps. By default they grow with the crops."),
]
Seed = Annotated[int | None, typer.Option(min=0, max=2**32 - 1, help="The random seed.")]


def update(
    recipe: Recipe = None,
    backbone: Backbone = None,
    effort: EffortOption = None,
    iterations: Iterations = None,
    seed: Seed = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Start afresh from these weights, a .safetensors file.")
    ] = None,
    max_crops: Annotated[
        int | None, typer.Option(min=8, help="Learn from at most this many. A track counts as one.")
    ] = None,
    deadline: Annotated[
        str | None, typer.Option(help="Train less, to end within 90m or 2h, or by 06:00.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only count the crops and estimate the time.")
    ] = False,
    json: Json = False,
) -> None:
    """Learn from the pending crops, and go live if the gates pass. After a kill, it resumes."""
    from spred_reid.service.updates import estimate, requests, runner
    from spred_reid.service.updates.options import Options

    runner.lower_priority()
    options = Options.checked(
        recipe=recipe,
        backbone=backbone,
        effort=effort,
        iterations=iterations,
        seed=seed,
        max_pending_crops=max_crops,
        deadline=deadline,
    )
    installation = terminal.open_installation(checkpoint=checkpoint)
    if dry_run:
        return _print_estimate(estimate.estimate(installation, options), json)
    with terminal.progress() as report:
        result = runner.run(
            installation, requests.enqueue(installation, options), report, note=err.print
        )
    if json:
        return terminal.print_json(result)
    if result.gates:
        terminal.print_gates(result.gates)
    subject = f"Release {result.release}" if result.release else f"Update {result.id}"
    return out.print(f"{subject}: {result.outcome}. {result.summary}")


def cancel(
    update_id: Annotated[
        int | None,
        typer.Argument(metavar="ID", min=1, max=2**63 - 1, help="By default, the running update."),
    ] = None,
) -> None:
    """Stop an update. The live release serves on."""
    from spred_reid.service.updates import requests

    out.print(f"Update {requests.cancel(terminal.open_installation(), update_id).id} is stopping.")


def weights(
    folder: Annotated[Path, typer.Argument(help="The folder to put them in.")],
    names: Annotated[
        list[str] | None, typer.Argument(help="small (the default), base, resnet50 or danet.")
    ] = None,
) -> None:
    """Download pretrained weights, for SPRED_WEIGHTS_DIR on a machine without internet."""
    from spred_reid.trainer.weights import SOURCES, download

    if unknown := set(names or ()) - SOURCES.keys():
        raise InvalidInputError(f"{min(unknown)!r} is not one of {', '.join(SOURCES)}.")
    try:
        for name in names or ["small"]:
            out.print(str(download(name, folder)))
    except (TrainingError, OSError) as error:
        raise ReidError(str(error)) from error


def _print_estimate(found: Estimate, json: bool) -> None:
    if json:
        return terminal.print_json(found)
    counts = found.model_dump(exclude={"plan", "seconds"})
    terminal.print_table(["", "count"], [(k.replace("_", " "), v) for k, v in counts.items()])
    time = f" It would take about {found.seconds / 60:.0f} min." if found.seconds else ""
    return out.print(found.plan + time)
