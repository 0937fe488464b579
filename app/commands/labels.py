"""The commands that import and export labels."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import DryRun, Encoding, IdentityField, Json, out
from spred_reid.formats.records import Reading

labels = typer.Typer(help="Import and export labels.", no_args_is_help=True)


@labels.command("import")
def import_labels(
    file: Annotated[
        Path, typer.Argument(help="A sheet of file and identity, or a Label Studio or CVAT export.")
    ],
    batch: Annotated[str | None, typer.Option(help="Look for the files in this batch.")] = None,
    encoding: Encoding = None,
    identity_field: IdentityField = None,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Record who crops show."""
    from spred_reid.formats.files import on_disk
    from spred_reid.service.labels import labelling

    with terminal.progress() as report:
        result = labelling.import_labels(
            terminal.open_installation(),
            on_disk(file),
            batch=batch,
            reading=Reading(encoding=encoding, identity_field=identity_field),
            report=report,
            dry_run=dry_run,
        )
    if json:
        terminal.print_json(result)
    else:
        for rejected in result.rejected:
            out.print(f"Rejected row {rejected.row}: {rejected.reason}")
        if result.understood:
            rows = [(row.row, row.crop_id, row.identity) for row in result.understood]
            terminal.print_table(["row", "crop", "identity"], rows)
        if result.skipped:
            out.print(f"Passed over {result.skipped} rows that give no identity.")
        stored = " Nothing was stored." if dry_run else ""
        out.print(f"{result.accepted} labels accepted, {len(result.rejected)} rejected.{stored}")
    if not result.accepted:
        raise typer.Exit(terminal.NOTHING_USABLE)


@labels.command("tasks")
def export_tasks(
    file: Annotated[typer.FileBinaryWrite, typer.Argument(help="The zip to write.")],
    batch: Annotated[str | None, typer.Option(help="Take crops only from this batch.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**7, help="The most tasks to write.")] = 1000,
) -> None:
    """Write the newest unlabelled crops, with tasks and an interface for Label Studio."""
    from spred_reid.service.labels.label_studio import write_tasks

    count = write_tasks(terminal.open_installation(), file, batch=batch, limit=limit)
    terminal.err.print(f"Wrote {count} tasks.")


@labels.command("export")
def export_labels() -> None:
    """Print the current labels, as CSV."""
    from spred_reid.service.labels import labelling

    for block in labelling.export_labels(terminal.open_installation()):
        sys.stdout.buffer.write(block.encode())
