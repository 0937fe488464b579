"""A backup is checked when it is made, and again before it replaces anything."""

import re
import shlex
import tarfile
from pathlib import Path

import pytest
import typer

from recovery_support import everything, files_in, opened, run, spoil
from spred_reid.app.cli import cli

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: spoil(path, 10, 9)])
@pytest.mark.parametrize("kind", ["crops", "releases"])
def test_a_backup_fails_if_a_stored_file_is_not_whole(place, kind, harm):
    for path in place.glob(f"home/blobs/{kind}/*/*"):
        harm(path)
    ran = run(place / "home", "backup", place / "new.tar")
    assert (ran.succeeded, (place / "new.tar").exists()) == (False, False)
    assert "--allow-damage" in ran.said
    ran = run(place / "home", "backup", place / "new.tar", "--allow-damage")
    assert (ran.succeeded, "missing or damaged" in ran.said) == (True, True)


@pytest.mark.parametrize("member", ["crops/", "releases/", "catalog.db", "journal.db"])
def test_a_rotten_backup_is_refused_before_anything_is_replaced(place, member):
    home, file = place / "home", place / "backup.tar"
    with tarfile.open(file) as archive:
        rotten = [found for found in archive if found.name.startswith(member)]
    for found in rotten:
        spoil(file, found.offset_data + found.size - 9, 9)
    with opened(home) as installation:
        before = everything(installation), installation.database.head(), files_in(home / "blobs")

    ran = run(home, "restore", file)

    assert (ran.succeeded, "damaged" in ran.said) == (False, True)
    with opened(home) as installation:
        after = everything(installation), installation.database.head(), files_in(home / "blobs")
    assert after == before
    if member == "releases/":
        assert run(home, "restore", file, "--allow-damage").succeeded
        assert run(home, "doctor").succeeded


def test_a_journal_copy_replaces_only_an_earlier_copy(place):
    home = place / "home"
    assert run(home, "journal", "backup", place / "journal-copy.db").succeeded
    for other in (place / "backup.tar", place / "foreign/journal.db", home / "journal.db"):
        before = other.read_bytes()
        assert not run(home, "journal", "backup", other).succeeded
        assert other.read_bytes() == before


def test_every_command_that_the_manual_shows_for_backups_works(place):
    manual = (ROOT / "docs/operations.md").read_text()
    sections = manual[manual.index("## Backups") : manual.index("## Webhooks")]
    blocks = re.findall(r"```\n(.*?)```", sections, re.DOTALL)
    lines = [line for block in blocks for line in block.splitlines()]
    # Only the blocks are run, so another program's command must not hide in a sentence.
    spans = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", sections, flags=re.DOTALL))
    programs = {span.split()[0] for span in spans if " " in span}
    assert programs <= {"spred-reid", *typer.main.get_command(cli).commands}
    assert any(line.startswith("spred-reid journal backup") for line in lines)
    for line in lines:
        program, *arguments = shlex.split(line.replace("/backups", str(place)), comments=True)
        ran = run(place / "home", *arguments)
        assert (program, ran.succeeded) == ("spred-reid", True), ran.said
