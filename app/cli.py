"""The `spred-reid` command."""

import io
import sys

import typer

from spred_reid.app.commands import (
    audit,
    batches,
    benchmark,
    demo,
    ingest,
    keys,
    labels,
    operations,
    privacy,
    query,
    releases,
    serve,
    updates,
)
from spred_reid.app.commands.terminal import err
from spred_reid.common.errors import InvalidInputError, ReidError

cli = typer.Typer(
    help="Person re-identification that improves every night from a few labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    serve.serve,
    serve.worker,
    ingest.ingest,
    updates.update,
    updates.cancel,
    query.query,
    query.evaluate,
    benchmark.benchmark,
    updates.weights,
    privacy.erase,
    privacy.retrain,
    privacy.expire,
    operations.backup,
    operations.restore,
    operations.accept_losses,
    operations.migrate,
    operations.move,
    operations.doctor,
):
    cli.command()(command)
cli.add_typer(keys.keys, name="keys")
cli.add_typer(labels.labels, name="labels")
cli.add_typer(batches.batches, name="batches")
cli.add_typer(releases.releases, name="releases")
cli.add_typer(privacy.holds, name="holds")
cli.add_typer(audit.audit, name="audit")
cli.add_typer(operations.journal, name="journal")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli()
    except ReidError as error:
        err.print(f"Error: {error}")
        sys.exit(2 if isinstance(error, InvalidInputError) else 1)
