"""The commands that export and verify the audit log."""

import sys

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Json, out

audit = typer.Typer(help="Export and verify the audit log.", no_args_is_help=True)


@audit.command("export")
def export_audit() -> None:
    """Print the whole log as CSV."""
    from spred_reid.service.access.audit import export

    sys.stdout.buffer.writelines(block.encode() for block in export(terminal.open_installation()))


@audit.command()
def verify(json: Json = False) -> None:
    """Check the chain of hashes. It fails if a record was changed or removed."""
    from spred_reid.service.access.audit import verify

    log = verify(terminal.open_installation())
    if json:
        terminal.print_json(log)
    elif log.intact:
        out.print(f"{log.records} records are intact. The last hash is {log.hash}.")
    else:
        out.print(f"Record {log.broken_at} was changed or removed.")
    if log.lost and not json:
        out.print(f"At least {log.lost} records were lost with an earlier journal.")
    raise typer.Exit(not log.intact)
