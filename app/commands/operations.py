"""The commands that back up, restore, migrate, move and check an installation."""

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spred_reid.app.commands import terminal
from spred_reid.app.commands.terminal import Json, err, out

if TYPE_CHECKING:
    from spred_reid.service.installation import Installation
    from spred_reid.service.operations.journal_copies import Merged

journal = typer.Typer(
    help="Back up and restore the journal: the audit log and the erasures.", no_args_is_help=True
)
NewFile = Annotated[Path, typer.Argument(help="A new tar file.")]
AllowDamage = Annotated[
    bool, typer.Option("--allow-damage", help="Go on though images or releases are damaged.")
]


def backup(file: NewFile, allow_damage: AllowDamage = False) -> None:
    """Check the catalogue, the journal, the crops and the releases, and write them to one file."""
    from spred_reid.service.operations.backup import backup

    with (
        closing(terminal.open_installation(outdated_too=True)) as installation,
        terminal.progress() as report,
    ):
        damaged = backup(installation, file, report, allow_damage=allow_damage)
    out.print(f"Wrote {file}.")
    if damaged:
        err.print(f"Warning: {damaged} stored files are missing or damaged, and so are in it too.")


def restore(
    file: Annotated[Path, typer.Argument(help="A file that `backup` wrote.")],
    files_only: Annotated[
        bool, typer.Option("--files-only", help="Only mend images and release files from it.")
    ] = False,
    allow_damage: AllowDamage = False,
) -> None:
    """Go back to a backup, less what was erased since. What it replaces is backed up first."""
    from spred_reid.service.operations.backup import restore

    if files_only and allow_damage:
        raise typer.BadParameter("--files-only takes only what is whole. Leave --allow-damage out.")
    if files_only:
        return _restore_files(file)
    with _open_for_repair() as installation, terminal.progress() as report:
        restored = restore(installation, file, report, allow_damage=allow_damage)
    out.print(f"Restored the backup of {restored.made_at}.")
    if restored.replaced:
        out.print(f"What it replaced is in {restored.replaced}.")
    return _print_outcome(restored)


def accept_losses(file: NewFile) -> None:
    """Go on with the catalogue as it is, when no backup is new enough. All is saved first."""
    from spred_reid.service.operations.backup import accept_losses

    with _open_for_repair() as installation, terminal.progress() as report:
        outcome = accept_losses(installation, file, report)
    out.print(f"The stores agree again. All that they held is in {file}.")
    _print_outcome(outcome)


@journal.command("backup")
def back_up_journal(
    file: Annotated[Path, typer.Argument(help="A new file, or an earlier copy to replace.")],
) -> None:
    """Copy the journal to an SQLite file. Do this more often than backing everything up."""
    from spred_reid.service.operations.journal_copies import back_up

    with closing(terminal.open_installation()) as installation:
        back_up(installation, file)
    out.print(f"Wrote {file}.")


@journal.command("restore")
def restore_journal(
    file: Annotated[Path, typer.Argument(help="A copy of the journal, or a backup.")],
) -> None:
    """Add to the journal all that a copy holds. The catalogue does not go back."""
    from spred_reid.service.operations.journal_copies import restore

    with _open_for_repair() as installation:
        outcome = restore(installation, file)
    out.print(f"The journal now holds all that {file} does.")
    _print_outcome(outcome)


def migrate(
    backup: Annotated[
        Path | None, typer.Option(help="The backup to write. By default it goes in this folder.")
    ] = None,
) -> None:
    """Back up, and bring the stores up to date after an upgrade. Stop the servers first."""
    from spred_reid.service.operations.backup import migrate

    file = backup or Path(f"before-migration-{datetime.now(UTC):%Y%m%d-%H%M%S}.tar")
    with (
        closing(terminal.open_installation(outdated_too=True)) as installation,
        terminal.progress() as report,
    ):
        migrated = migrate(installation, file, report)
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

    with _open_for_repair() as installation, terminal.progress() as report:
        diagnosis = examine(installation, report)
    if json:
        terminal.print_json(diagnosis)
    else:
        for choice in diagnosis.runtimes:
            out.print(f"{choice.runtime} uses {choice.device}. {choice.reason}")
        for note in diagnosis.notes:
            out.print(f"Note: {note}")
        for finding in diagnosis.findings:
            out.print(f"{'Mended' if finding.mended else 'NOT MENDED'}: {finding.problem}")
        out.print("All is well." if diagnosis.healthy else "Something needs your attention.")
    raise typer.Exit(not diagnosis.healthy)


def _restore_files(file: Path) -> None:
    from spred_reid.service.operations.file_repair import restore_files

    with _open_for_repair() as installation, terminal.progress() as report:
        repaired = restore_files(installation, file, report)
    out.print(f"Put back {repaired.images} images and {repaired.release_files} release files.")
    if repaired.still_damaged:
        err.print(
            f"{repaired.still_damaged} more are missing or damaged, and this backup cannot mend "
            "them. Try another, or run `spred-reid doctor` to see which they are."
        )
        raise typer.Exit(1)


def _open_for_repair() -> closing[Installation]:
    """Open the stores as they are, since the usual checks would refuse those that need repair."""
    from spred_reid.service.installation import Installation
    from spred_reid.service.logs import configure_logs
    from spred_reid.service.settings import Settings

    configure_logs()
    return closing(Installation(Settings.load(), unchecked=True).used_by(terminal._user()))


def _print_outcome(outcome: Merged) -> None:
    for path in outcome.set_aside:
        out.print(f"A database that could not be used is kept as {path}.")
    for warning in outcome.warnings:
        err.print(f"Warning: {warning}")
