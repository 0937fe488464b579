"""Commands that list batches, set them aside and let them in."""

from typing import TYPE_CHECKING, Annotated

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Json

if TYPE_CHECKING:
    from spred_reid.service.crops.batch_admin import BatchSummary

batches = typer.Typer(help="List batches, and keep them out of training.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="The batch. Write SITE:NAME if two sites use the name.")]


@batches.command("list")
def list_batches(json: Json = False) -> None:
    """Show every batch."""
    from spred_reid.service.crops import batch_admin

    found = batch_admin.list_batches(terminal.open_installation())
    if json:
        terminal.print_json(found)
    else:
        terminal.print_table(
            ["batch", "site", "use", "crops", ""],
            [(b.name, b.site, b.use, b.crops, _state(b)) for b in found],
        )


@batches.command()
def set_aside(name: Name) -> None:
    """Keep a batch out of training and the gates. It stays searchable."""
    from spred_reid.service.crops import batch_admin

    batch_admin.set_batch_aside(terminal.open_installation(), name, aside=True)


@batches.command()
def let_in(name: Name) -> None:
    """Let a batch train again, whether an admin or a rollback set it aside."""
    from spred_reid.service.crops import batch_admin

    batch_admin.set_batch_aside(terminal.open_installation(), name, aside=False)


def _state(batch: BatchSummary) -> str:
    if batch.set_aside_by == "rollback":
        return f"{batch.crops_set_aside} set aside by a rollback"
    return "set aside" if batch.set_aside else ""
