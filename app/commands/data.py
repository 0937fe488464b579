"""Getting crops and labels in and out."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Json, out

labels = typer.Typer(help="Import and export labels.", no_args_is_help=True)
batches = typer.Typer(help="List batches, and keep them out of training.", no_args_is_help=True)
_NOTHING_USABLE = 2


def ingest(
    path: Annotated[Path, typer.Argument(help="A folder, an image, or a CSV manifest.")],
    batch: Annotated[str | None, typer.Option(help="Made from the path unless given.")] = None,
    site: Annotated[str | None, typer.Option(help="`default` unless given.")] = None,
    camera: Annotated[str | None, typer.Option(help="For crops that name none.")] = None,
    use: Annotated[
        Literal["both", "train", "search"] | None, typer.Option(help="`both` unless given.")
    ] = None,
    json: Json = False,
) -> None:
    """Store crops and make them searchable.

    A manifest has the columns file and camera, and may have captured_at, track and identity.
    """
    from spred_reid.catalog import sources
    from spred_reid.service import embedding
    from spred_reid.service.ingest import Defaults, batch_name_for, ingest

    entries = sources.from_path(path, required=[] if camera else ["camera"])
    defaults = Defaults(batch or batch_name_for(path, site), site, use, camera)
    home = terminal.open_installation()
    with terminal.progress() as report:
        result = ingest(home, entries, defaults, author=terminal.author(), report=report)
        embedding.catch_up(home, report)
    if json:
        terminal.print_json(result, exclude={"crop_ids"})
    else:
        for rejected in result.rejected:
            out.print(f"Rejected {rejected.file!r}: {rejected.reason}", soft_wrap=True)
        out.print(
            f"Batch {result.batch}: {result.accepted} accepted, {result.duplicates} duplicates, "
            f"{len(result.rejected)} rejected."
        )
    if not result.crop_ids:
        raise typer.Exit(_NOTHING_USABLE)


@labels.command("import")
def import_labels(
    file: Annotated[Path, typer.Argument(help="A CSV with the columns file and identity.")],
    batch: Annotated[str | None, typer.Option(help="Look for the files in this batch.")] = None,
    json: Json = False,
) -> None:
    """Record who crops show."""
    from spred_reid.catalog import sheets, sources
    from spred_reid.service import label

    data = sources.read_file(file, sheets.MAX_BYTES + 1)
    result = label.import_labels(
        terminal.open_installation(), data, file.name, batch=batch, author=terminal.author()
    )
    if json:
        terminal.print_json(result)
    else:
        for rejected in result.rejected:
            out.print(f"Rejected row {rejected.row}: {rejected.reason}", soft_wrap=True)
        out.print(f"{result.accepted} labels accepted, {len(result.rejected)} rejected.")
    if not result.accepted:
        raise typer.Exit(_NOTHING_USABLE)


@labels.command("export")
def export_labels() -> None:
    """Print the labels that stand, as CSV."""
    from spred_reid.service import label

    for block in label.export_labels(terminal.open_installation()):
        sys.stdout.buffer.write(block.encode())


@batches.command("list")
def list_batches(json: Json = False) -> None:
    """Show every batch."""
    from spred_reid.service import browse

    found = browse.list_batches(terminal.open_installation())
    if json:
        terminal.print_json(found)
    else:
        terminal.print_table(
            ["batch", "site", "use", "crops", ""],
            [(b.name, b.site, b.use, b.crops, "set aside" if b.set_aside else "") for b in found],
        )


@batches.command()
def set_aside(name: str) -> None:
    """Keep a batch out of training and the gates. It stays searchable."""
    from spred_reid.service import browse

    browse.set_batch_aside(terminal.open_installation(), name, aside=True)


@batches.command()
def let_in(name: str) -> None:
    """Let a batch that was set aside train again."""
    from spred_reid.service import browse

    browse.set_batch_aside(terminal.open_installation(), name, aside=False)
