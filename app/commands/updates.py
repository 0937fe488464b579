"""Updates, and the releases that they make."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Id, Json, err, out
from spred_reid.common.errors import InvalidInputError, ReidError
from spred_reid.trainer.job import BackboneName, Effort, RecipeName, TrainingError

if TYPE_CHECKING:
    from spred_reid.service.releases.reports import ReleaseView
    from spred_reid.service.updates.estimate import Estimate

releases = typer.Typer(help="Inspect, promote and roll back releases.", no_args_is_help=True)
Recipe = Annotated[RecipeName | None, typer.Option(help="`open` unless set.")]
Backbone = Annotated[BackboneName | None, typer.Option(help="The live release's, else `small`.")]
EffortOption = Annotated[Effort | None, typer.Option(help="`full` on a GPU, else `quick`.")]
Iterations = Annotated[
    int | None, typer.Option(min=1, max=10**7, help="Scaled to the crops unless given.")
]
Seed = Annotated[int | None, typer.Option(min=0, max=2**32 - 1)]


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
        int | None, typer.Option(min=8, help="A track counts as one; the rest stay pending.")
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
    from spred_reid.service.updates import estimate, runner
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
    home = terminal.open_installation(checkpoint=checkpoint)
    if dry_run:
        return _print_estimate(estimate.estimate(home, options), json)
    with terminal.progress() as report:
        result = runner.run(home, runner.enqueue(home, options), report, note=err.print)
    if json:
        return terminal.print_json(result)
    if result.gates:
        terminal.print_gates(result.gates)
    subject = f"Release {result.release}" if result.release else f"Update {result.id}"
    return out.print(f"{subject}: {result.outcome}. {result.reason or ''}".strip())


def cancel(
    update_id: Annotated[
        int | None,
        typer.Argument(metavar="[ID]", min=1, max=2**63 - 1, help="The running one unless given."),
    ] = None,
) -> None:
    """Stop an update. The live release serves on."""
    from spred_reid.service.updates import runner

    out.print(f"Update {runner.cancel(terminal.open_installation(), update_id).id} is stopping.")


def weights(
    folder: Path,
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
            out.print(str(download(name, folder)), soft_wrap=True)
    except (TrainingError, OSError) as error:
        raise ReidError(str(error)) from error


@releases.command("list")
def list_releases(json: Json = False) -> None:
    """Show every release."""
    from spred_reid.service.releases import reports

    found = reports.list_releases(terminal.open_installation())
    if json:
        return terminal.print_json(found)
    return terminal.print_table(
        ["id", "", "gates", "parent", "made", "model", "held-out mAP"],
        [
            (
                view.id,
                "live" if view.live else "",
                view.verdict,
                view.parent_id,
                f"{view.created_at:%Y-%m-%d %H:%M %Z}",
                f"{view.recipe} {view.backbone} {view.precision}",
                ", ".join(f"{site} {score:.1f}" for site, score in view.site_scores.items()),
            )
            for view in found
        ],
    )


@releases.command()
def show(release_id: Id, json: Json = False) -> None:
    """Show a release's gate report."""
    from spred_reid.service.releases import reports

    _print(reports.show(terminal.open_installation(), release_id), json)


@releases.command("checkpoint")
def write_checkpoint(release_id: Id, file: Path) -> None:
    """Write a release's weights to a .safetensors file, for `update --checkpoint` elsewhere."""
    from spred_reid.service.releases import reports

    data = reports.checkpoint(terminal.open_installation(), release_id)
    try:
        file.write_bytes(data)
    except OSError as error:
        raise InvalidInputError(
            f"Cannot write {file}: {error.strerror}. Check the path."
        ) from error


@releases.command()
def promote(
    release_id: Id,
    force: Annotated[bool, typer.Option("--force", help="Overrule any gate but parity.")] = False,
    json: Json = False,
) -> None:
    """Make a release live."""
    from spred_reid.service.releases import reports

    with terminal.progress() as report:
        view = reports.promote(terminal.open_installation(), release_id, force=force, report=report)
    _print(view, json)


@releases.command()
def rollback(json: Json = False) -> None:
    """Go back to the live release's parent, and set aside the batches learned from since."""
    from spred_reid.service.releases import reports

    with terminal.progress() as report:
        view = reports.rollback(terminal.open_installation(), report)
    _print(view, json)


@releases.command()
def prune() -> None:
    """Delete the weights that learned from erased people, but for the live release's."""
    from spred_reid.service.privacy import retention

    out.print(f"Weights deleted: {retention.prune(terminal.open_installation(), tainted=True)}.")


@releases.command()
def calibrate(json: Json = False) -> None:
    """Refit the live release's no-match threshold on the labels there are now."""
    from spred_reid.service.releases import reports

    _print(reports.recalibrate(terminal.open_installation()), json)


def _print_estimate(found: Estimate, json: bool) -> None:
    if json:
        return terminal.print_json(found)
    counts = found.model_dump(exclude={"plan", "seconds"})
    terminal.print_table(["", "count"], [(k.replace("_", " "), v) for k, v in counts.items()])
    time = f" It would take about {found.seconds / 60:.0f} min." if found.seconds else ""
    return out.print(found.plan + time)


def _print(view: ReleaseView, json: bool) -> None:
    if json:
        return terminal.print_json(view)
    calibration = f"calibrated on {view.calibrated_on} people" if view.calibrated_on else None
    out.print(
        f"Release {view.id} ({'live' if view.live else 'not live'}): {view.verdict}; "
        f"{view.backbone} in {view.precision}; {calibration or 'uncalibrated'}."
    )
    return terminal.print_gates(view.gates)
