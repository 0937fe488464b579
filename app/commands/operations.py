"""Backing up, restoring, migrating, moving and checking an installation."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Json, out


def backup(file: Annotated[Path, typer.Argument(help="A new tar file.")]) -> None:
    """Write the catalogue, the journal, the crops and the releases into one file."""
    from spred_reid.service.operations.backup import backup

    with terminal.progress() as report:
        backup(terminal.open_installation(outdated_too=True), file, report)
    out.print(f"Wrote {file}.")


def restore(file: Path) -> None:
    """Go back to a backup, less what was erased since. What it replaces is backed up first."""
    from spred_reid.service.operations.backup import restore

    with terminal.progress() as report:
        restored = restore(terminal.open_installation(), file, report)
    out.print(f"Restored the backup of {restored.made_at}.")
    if restored.replaced:
        out.print(f"What it replaced is in {restored.replaced}.", soft_wrap=True)


def migrate(
    backup: Annotated[Path | None, typer.Option(help="In this folder, unless named.")] = None,
) -> None:
    """After an upgrade: back up, then bring the catalogue up to date. Stop the servers first."""
    from spred_reid.service.operations.backup import migrate

    file = backup or Path(f"before-migration-{datetime.now(UTC):%Y%m%d-%H%M%S}.tar")
    with terminal.progress() as report:
        migrated = migrate(terminal.open_installation(outdated_too=True), file, report)
    out.print(f"Migrated. The backup is {file}." if migrated else "The catalogue is up to date.")


def move(json: Json = False) -> None:
    """Copy the installation in SPRED_HOME to the PostgreSQL, S3 store and Milvus that are set."""
    from spred_reid.service.operations.move_to_cluster import move
    from spred_reid.service.settings import Settings

    with terminal.progress() as report:
        moved = move(Settings.load(), report)
    if json:
        return terminal.print_json(moved)
    return out.print(
        f"Copied {moved.files} files, {moved.rows} rows and {moved.vectors} vectors. "
        "SPRED_HOME still holds its own copies: delete them once all is well."
    )


def doctor(json: Json = False) -> None:
    """Check all that is stored, and mend what can be mended. It fails if anything cannot."""
    from spred_reid.service.operations.doctor import examine

    with terminal.progress() as report:
        diagnosis = examine(terminal.open_installation(), report)
    if json:
        terminal.print_json(diagnosis)
    else:
        for choice in diagnosis.runtimes:
            out.print(f"{choice.runtime} uses {choice.device}. {choice.reason}", soft_wrap=True)
        for note in diagnosis.notes:
            out.print(f"Note: {note}", soft_wrap=True)
        for finding in diagnosis.findings:
            out.print(
                f"{'Mended' if finding.mended else 'NOT MENDED'}: {finding.problem}", soft_wrap=True
            )
        out.print("All is well." if diagnosis.healthy else "Something needs your attention.")
    raise typer.Exit(not diagnosis.healthy)
