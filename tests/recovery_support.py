"""Helpers for the tests that damage, back up and restore an installation."""

import hashlib
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from typer.testing import CliRunner

from spred_reid.app.cli import cli
from spred_reid.catalog import journal
from spred_reid.common.errors import ReidError
from spred_reid.service.access import api_keys
from spred_reid.service.privacy import legal_holds
from spred_reid.service.storage import image_store
from support import (
    open_installation,
    stored,
)

FIRST_FORMAT = Path(__file__).parent / "stores/0001.tar.xz"


class Ran(NamedTuple):
    succeeded: bool
    said: str


def run(home, *arguments, **settings):
    settings |= {"home": home, "device": "cpu"}
    environment = {f"SPRED_{name.upper()}": str(value) for name, value in settings.items()}
    result = CliRunner().invoke(cli, list(map(str, arguments)), env=environment)
    if not isinstance(result.exception, ReidError | SystemExit | None):
        raise result.exception
    refusal = str(result.exception) if isinstance(result.exception, ReidError) else ""
    return Ran(result.exit_code == 0, result.output + refusal)


def opened(home, **settings):
    return closing(open_installation(home, **settings))


def files_in(folder):
    paths = (path for kind in ("crops", "releases") for path in folder.glob(f"{kind}/*/*"))
    return {path.name: hashlib.sha256(path.read_bytes()).digest() for path in paths}


def everything(installation):
    crops = stored(installation)
    return {
        "crops": crops,
        "images": image_store.crop_images(installation, [crop.crop_id for crop in crops]),
        "keys": [(key.name, key.valid) for key in api_keys.list_keys(installation)],
        "holds": [(h.id, h.case, h.crops, h.author) for h in legal_holds.list_holds(installation)],
    }


def audit_log(installation):
    with installation.journal.read() as connection:
        return list(journal.rows(connection))


def hold(installation, *crop_ids):
    return legal_holds.hold(installation, crop_ids, None, case="17", reason="theft", days=90)


def unpack_first_format(home):
    """Lay the released backup out as the home that it was made from."""
    with tarfile.open(FIRST_FORMAT) as archive:
        archive.extractall(home / "blobs", filter="data")
    for name in ("catalog.db", "journal.db"):
        (home / "blobs" / name).rename(home / name)
    for name in ("backup.json", "complete"):
        (home / "blobs" / name).unlink()
    return home


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def spoil(path, start, length):
    with path.open("r+b") as stream:
        stream.seek(start)
        stream.write(b"\xa5" * length)


def spoil_table(path, table):
    with closing(sqlite3.connect(path)) as connection:
        query = "SELECT rootpage FROM sqlite_schema WHERE name = ?"
        (page,) = connection.execute(query, [table]).fetchone()
    spoil(path, (page - 1) * 4096, 4096)


def damage(place, store, way):
    path = place / "home" / store
    if way in {"a bad page", "a bad first page"}:
        if store == "blobs":
            for file in path.glob("*/*/*" if way == "a bad page" else "*.json"):
                spoil(file, 10, 100)
        elif way == "a bad page":
            spoil_table(path, "crops" if store == "catalog.db" else "audit")
        else:
            spoil(path, 0, 4096)
        return
    remove(path)
    if way == "empty":
        path.mkdir() if store == "blobs" else path.touch()
    elif way != "missing":
        (shutil.copytree if store == "blobs" else shutil.copy)(place / way / store, path)
