"""Updates, and the releases that they make."""

from typing import TYPE_CHECKING, Annotated

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Json, err, out
from spred_reid.trainer.job import BackboneName, Effort, RecipeName

if TYPE_CHECKING:
    from spred_reid.service.release import ReleaseView

releases = typer.Typer(help="Inspect, promote and roll back releases.", no_args_is_help=True)
ReleaseId = Annotated[int, typer.Argument(metavar="ID")]


def update(
    recipe: RecipeName = "open",
    backbone: Annotated[BackboneName | None, typer.Option(help="`small` unless set.")] = None,
    effort: Annotated[Effort | None, typer.Option(help="`full` on a GPU, else `quick`.")] = None,
    iterations: Annotated[
        int | None, typer.Option(min=1, max=10**7, help="Scaled to the crops unless given.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32 - 1)] = None,
    json: Json = False,
) -> None:
    """Learn from the pending crops, and go live if the gates pass."""
    from spred_reid.service import update

    update.lower_priority()
    home = terminal.open_installation()
    options = update.Options(
        recipe=recipe, backbone=backbone, effort=effort, iterations=iterations, seed=seed
    )
    with terminal.progress() as report:
        result = update.run(home, update.enqueue(home, options), report, note=err.print)
    if json:
        return terminal.print_json(result)
    if result.gates:
        terminal.print_gates(result.gates)
    subject = f"Release {result.release}" if result.release else f"Update {result.id}"
    return out.print(f"{subject}: {result.outcome}. {result.reason or ''}".strip())


@releases.command("list")
def list_releases(json: Json = False) -> None:
    """Show every release."""
    from spred_reid.service import release

    found = release.list_releases(terminal.open_installation())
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
                f"{view.backbone} {view.precision}",
                ", ".join(f"{site} {score:.1f}" for site, score in view.site_scores.items()),
            )
            for view in found
        ],
    )


@releases.command()
def show(release_id: ReleaseId, json: Json = False) -> None:
    """Show a release's gate report."""
    from spred_reid.service import release

    _print(release.show(terminal.open_installation(), release_id), json)


@releases.command()
def promote(
    release_id: ReleaseId,
    force: Annotated[bool, typer.Option("--force", help="Overrule any gate but parity.")] = False,
    json: Json = False,
) -> None:
    """Make a release live."""
    from spred_reid.service import release

    with terminal.progress() as report:
        view = release.promote(terminal.open_installation(), release_id, force=force, report=report)
    _print(view, json)


@releases.command()
def rollback(json: Json = False) -> None:
    """Go back to the live release's parent, and set aside the batches learned from since."""
    from spred_reid.service import release

    with terminal.progress() as report:
        view = release.rollback(terminal.open_installation(), report)
    _print(view, json)


@releases.command()
def calibrate(json: Json = False) -> None:
    """Refit the live release's no-match threshold on the labels there are now."""
    from spred_reid.service import release

    _print(release.recalibrate(terminal.open_installation()), json)


def _print(view: "ReleaseView", json: bool) -> None:
    if json:
        return terminal.print_json(view)
    calibration = f"calibrated on {view.calibrated_on} people" if view.calibrated_on else None
    out.print(
        f"Release {view.id} ({'live' if view.live else 'not live'}): {view.verdict}; "
        f"{view.backbone} in {view.precision}; {calibration or 'uncalibrated'}."
    )
    return terminal.print_gates(view.gates)
