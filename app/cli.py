"""The `spred-reid` command."""

import io
import sys
from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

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


class StrictCommand(TyperCommand):
    """Refuses a second value for an option that takes one. Typer would silently keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            single = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if single and times > 1:
                raise InvalidInputError(
                    f"{option.opts[0]} was given {times} times, so nothing was done. Give it once."
                )
        return super().parse_args(ctx, args)


def _make_strict(group: typer.Typer) -> None:
    for command in group.registered_commands:
        command.cls = StrictCommand
    for subgroup in group.registered_groups:
        if subgroup.typer_instance:
            _make_strict(subgroup.typer_instance)


cli = typer.Typer(
    help="Person re-identification that improves every night from a few labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    demo.sample,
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
_make_strict(cli)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli()
    except ReidError as error:
        err.print(f"Error: {error}")
        sys.exit(2 if isinstance(error, InvalidInputError) else 1)
