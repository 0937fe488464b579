"""The commands for erasure, retention and holds."""

from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Case, Id, Json, Reason, err, out
from spred_reid.app.commands.updates import Iterations
from spred_reid.common.errors import ConflictError

if TYPE_CHECKING:
    from spred_reid.service.privacy.erasure import Receipt

holds = typer.Typer(help="Keep crops from expiring and from being erased.", no_args_is_help=True)
Crops = Annotated[
    list[int] | None,
    typer.Option("--crop", min=0, max=2**63 - 1, help="A crop's id. May be repeated."),
]
_MOST_NAMED = 10


def erase(
    crop: Crops = None,
    whole_tracks: Annotated[
        bool, typer.Option("--whole-tracks", help="Also erase the crops' tracks and copies.")
    ] = False,
    whole_person: Annotated[
        bool, typer.Option("--whole-person", help="Also erase the crops' whole identity.")
    ] = False,
    track: Annotated[str | None, typer.Option(help="Erase the track of this name.")] = None,
    identity: Annotated[
        str | None, typer.Option(help="Erase this person's name and crops.")
    ] = None,
    batch: Annotated[
        str | None, typer.Option(help="Erase this batch, or find the track in it.")
    ] = None,
    site: Annotated[
        str | None, typer.Option(help="The site of the track, identity or batch.")
    ] = None,
    camera: Annotated[
        str | None, typer.Option(help="Narrow a track or batch to this camera.")
    ] = None,
    case: Case = None,
    reason: Reason = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    json: Json = False,
) -> None:
    """Erase crops, a track, an identity or a batch, for good, and print a receipt."""
    from spred_reid.service.privacy.erasure import erase
    from spred_reid.service.privacy.targets import Target

    target = Target(
        crop_ids=crop or None,
        whole_tracks=whole_tracks,
        whole_person=whole_person,
        case=case,
        reason=reason,
        track=track,
        identity=identity,
        batch=batch,
        site=site,
        camera=camera,
    )
    installation, previewed = terminal.open_installation(), None
    if not (dry_run or yes):
        preview = erase(installation, target, dry_run=True)
        _print(preview, err)
        typer.confirm(
            f"Erase {preview.crops} crops for good? (--yes skips this)", abort=True, err=True
        )
        previewed = preview.digest
    receipt = erase(installation, target, dry_run=dry_run, previewed=previewed)
    return terminal.print_json(receipt) if json else _print(receipt, out)


def retrain(
    force: Annotated[bool, typer.Option("--force", help="Go live even if it is worse.")] = False,
    iterations: Iterations = None,
    json: Json = False,
) -> None:
    """Learn afresh from the crops that remain, and delete the weights that knew erased ones."""
    from spred_reid.service.privacy.retrain import retrain
    from spred_reid.service.updates import runner
    from spred_reid.service.updates.options import Options

    runner.lower_priority()
    with terminal.progress() as report:
        installation, options = terminal.open_installation(), Options(iterations=iterations)
        result = retrain(installation, options, force=force, report=report, note=err.print)
    if json:
        return terminal.print_json(result)
    terminal.print_gates(result.update.gates)
    if result.live:
        return out.print(
            f"Release {result.update.release} is live. Weights deleted: {result.pruned}."
        )
    return out.print(
        f"{result.update.reason} The old weights stay until a new release is promoted."
    )


def expire(
    confirm_clock: Annotated[
        bool, typer.Option("--confirm-clock", help="Say that the clock is right, after a jump.")
    ] = False,
) -> None:
    """Apply SPRED_RETENTION_DAYS and SPRED_KEEP_RELEASES now, as servers do every ten minutes."""
    from spred_reid.service.privacy import clock, retention

    installation = terminal.open_installation()
    if confirm_clock:
        clock.confirm(installation)
    count = retention.apply(installation)
    if paused := retention.pause(installation):
        raise ConflictError(paused)
    out.print(f"{count} crops expired.")
    for warning in retention.warnings(installation):
        err.print(warning)


@holds.command("add")
def add_hold(
    case: Annotated[str, typer.Option(help="The case that needs the crops.")],
    reason: Annotated[str, typer.Option(help="Why it needs them.")],
    crop: Crops = None,
    batch: Annotated[str | None, typer.Option(help="Hold all the crops now in this batch.")] = None,
    days: Annotated[int, typer.Option(min=1, max=3650, help="How long the hold lasts.")] = 90,
) -> None:
    """Hold some crops with their tracks, or a batch."""
    from spred_reid.service.privacy import legal_holds

    installation = terminal.open_installation()
    made = legal_holds.hold(installation, crop or [], batch, case=case, reason=reason, days=days)
    out.print(f"Hold {made.id} keeps {made.crops} crops until {made.expires_at:%Y-%m-%d}.")


@holds.command("list")
def list_holds() -> None:
    """Show the holds in force."""
    from spred_reid.service.privacy import legal_holds

    terminal.print_table(
        ["id", "case", "crops", "until", "by", "reason"],
        [
            (
                hold.id,
                hold.case,
                hold.crops,
                f"{hold.expires_at:%Y-%m-%d}",
                hold.author,
                hold.reason,
            )
            for hold in legal_holds.list_holds(terminal.open_installation())
        ],
    )


@holds.command()
def lift(hold_id: Id) -> None:
    """End a hold before it expires."""
    from spred_reid.service.privacy import legal_holds

    legal_holds.lift(terminal.open_installation(), hold_id)


def _print(receipt: Receipt, console: Console) -> None:
    done = (
        "Would erase"
        if receipt.dry_run
        else f"At {receipt.at:%Y-%m-%d %H:%M:%S %Z}, {receipt.by} erased"
    )
    console.print(f"{done} {receipt.crops} crops, with their images, labels and vectors.")
    for who in receipt.identities[:_MOST_NAMED]:
        rest = f", who keeps {who.kept} more" if who.kept else ", whose name goes too"
        console.print(f"{who.crops} are labelled {who.name!r} at {who.site!r}{rest}.")
    if others := len(receipt.identities[_MOST_NAMED:]):
        console.print(f"The crops show {others} more labelled people; --json lists them.")
    for found, text in (
        (receipt.releases, "Releases {} learned from them; `spred-reid retrain` replaces those."),
        (receipt.copies, "Crops {} have the same pictures, and stay."),
        (receipt.holds, "Holds {} must be lifted first."),
        (receipt.cancelled_update, "This cancels update {}; run it again."),
    ):
        if found:
            console.print(text.format(found))
