"""The demo, which runs the whole loop on synthetic people, and sample data for the tutorial."""

import shlex
import shutil
import signal
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from spred_reid.app.commands import ingest, labels, query, serve, terminal, updates
from spred_reid.app.commands.terminal import err, out
from spred_reid.common.errors import InvalidInputError


def demo(port: serve.Port = 8000) -> None:
    """Draw synthetic people, learn them over two nights, and serve. Nothing is kept."""
    from spred_reid.app.demo.dataset import write_dataset
    from spred_reid.service.access import api_keys

    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InvalidInputError(f"Cannot serve on port {port}: it is taken. Use --port.") from error
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the folder is still removed
    with terminal.throwaway_installation() as folder:
        err.rule("Drawing synthetic people under four cameras")
        example = write_dataset(folder, sightings=4, tracked=True)
        ingest.ingest(folder / "train.csv", batch="synthetic-street", use="train")
        ingest.ingest(folder / "gallery.csv", batch="synthetic-gallery", use="search")
        labels.import_labels(folder / "labels.csv")
        err.rule("The first night: learning from a few labels")
        updates.update(iterations=32)
        err.rule("The second night: new people, no labels, and nobody to approve the release")
        later = folder / "later"
        write_dataset(later, people=80, test_people=1, seed=1, sightings=4, tracked=True, day=1)
        ingest.ingest(later / "train.csv", batch="synthetic-next-day", use="train")
        updates.update(iterations=12)
        err.rule("Searching for people who were never trained on")
        query.evaluate(folder / "query.csv", folder / "gallery.csv")
        query.query([example], k=5)

        key = api_keys.create_key(terminal.open_installation(), "demo", "admin")
        address = f"http://127.0.0.1:{port}"
        err.rule("Serving until Ctrl-C")
        print(f"Address: {address} (sign in with the key)\nAPI docs: {address}/docs\nKey: {key}")
        image = shlex.quote(f"image=@{example}")
        print(f"Try: curl -H 'Authorization: Bearer {key}' -F {image} {address}/query", flush=True)
        serve.serve(port=port)


def sample(folder: Annotated[Path, typer.Argument(help="A new folder.")]) -> None:
    """Draw two days of synthetic people, with manifests and labels, to practise on."""
    from spred_reid.app.demo.dataset import write_dataset

    try:
        folder.mkdir()
        for number, day in enumerate(("monday", "tuesday")):
            example = write_dataset(folder / day, seed=number, day=number)
            shutil.copyfile(example, folder / day / "person.jpg")
    except OSError as error:
        raise InvalidInputError(
            f"Cannot write {folder}: {error.strerror}. Name a new folder in one that exists."
        ) from error
    out.print(f"Wrote {folder / 'monday'} and {folder / 'tuesday'}.")
