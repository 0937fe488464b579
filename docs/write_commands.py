"""Write commands.md from the command line's own help. `make docs` runs this."""

import inspect
import re
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path

import typer
from typer.core import TyperCommand, TyperGroup

from spred_reid.app.cli import cli

PAGE = Path(__file__).with_name("commands.md")
INTRODUCTION = """\
<!-- `make docs` writes this page from the code. To change it, change the commands' help. -->

# Commands

Every command is run as `spred-reid COMMAND`, and `--help` after it prints what this page says.
Commands work on the stores directly, whether or not a server is running. They find the stores through
the [settings](settings.md), so give them the same ones as the server.

Results go to standard output, and progress and logs go to standard error.

| Exit code | Meaning |
|---|---|
| 0 | The command did its work. This includes an update with any outcome, and an import that accepted something or already had it. |
| 1 | The command failed. |
| 2 | The command line or the input was wrong. |

| Command | What it does |
|---|---|
"""  # noqa: E501


def render() -> str:
    commands = dict(_commands(typer.main.get_command(cli)))
    contents = "".join(
        f"| [`{name}`](#{name.replace(' ', '-')}) | {_summary(command)} |\n"
        for name, command in commands.items()
    )
    return INTRODUCTION + contents + "".join(starmap(_section, commands.items()))


def _commands(group: TyperGroup, prefix: str = "") -> Iterator[tuple[str, TyperCommand]]:
    for name, command in group.commands.items():
        if isinstance(command, TyperGroup):
            yield from _commands(command, f"{prefix}{name} ")
        else:
            yield prefix + name, command


def _summary(command: TyperCommand) -> str:
    return re.match(r".*?\.(?=\s|$)", command.help)[0]


def _section(name: str, command: TyperCommand) -> str:
    context = typer.Context(command)
    usage = " ".join(["spred-reid", name, *command.collect_usage_pieces(context)])
    text = f"\n## {name}\n\n{inspect.cleandoc(command.help)}\n\n```text\n{usage}\n```\n"
    if command.params:
        text += "\n| Argument or option | Meaning |\n|---|---|\n"
    for parameter in command.params:
        spelling, meaning = (
            part.replace("|", r"\|") for part in parameter.get_help_record(context)
        )
        text += f"| `{spelling}` | {meaning.replace('  [', ' [')} |\n"
    return text


if __name__ == "__main__":
    PAGE.write_text(render())
