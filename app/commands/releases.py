"""Commands that show, promote, roll back, prune and calibrate releases."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Id, Json, out
from spred_reid.common.errors import InvalidInputError

if TYPE_CHECKING:
    from spred_reid.service.releases.reports import ReleaseView


releases = typer.Typer(help="Inspect, promote and roll back releases.", no_args_is_help=True)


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
def write_checkpoint(
    release_id: Id, file: Annotated[Path, typer.Argument(help="The file to write.")]
) -> None:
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
    from spred_reid.service.releases import promotion

    with terminal.progress() as report:
        view = promotion.promote(
            terminal.open_installation(), release_id, force=force, report=report
        )
    _print(view, json)


@releases.command()
def rollback(
    leaving: Annotated[
        int | None,
        typer.Option(metavar="ID", min=1, help="Refuse unless this is the live release."),
    ] = None,
    json: Json = False,
) -> None:
    """Go back to the live release's parent, and set aside the crops that the live one added."""
    from spred_reid.service.releases import promotion

    with terminal.progress() as report:
        view = promotion.rollback(terminal.open_installation(), report, leaving=leaving)
    _print(view, json)
    if not json:
        out.print(view.describe())


@releases.command()
def prune() -> None:
    """Delete the weights that learned from erased people, except the live release's."""
    from spred_reid.service.privacy import retention

    out.print(f"Weights deleted: {retention.prune(terminal.open_installation(), tainted=True)}.")


@releases.command()
def calibrate(json: Json = False) -> None:
    """Refit the live release's search and verdicts on the crops and labels there are now."""
    from spred_reid.service.releases import promotion

    _print(promotion.recalibrate(terminal.open_installation()), json)


def _print(view: ReleaseView, json: bool) -> None:
    if json:
        return terminal.print_json(view)
    sites = ", ".join(f"{site} by {means}" for site, means in view.calibrated_sites.items())
    calibration = f"calibrated at {sites}" if sites else None
    out.print(
        f"Release {view.id} ({'live' if view.live else 'not live'}): {view.verdict}; "
        f"{view.backbone} in {view.precision}; {calibration or 'uncalibrated'}."
    )
    return terminal.print_gates(view.gates)
