"""The whole loop on synthetic people."""

import os
import shlex
import signal
import socket
import sys
import tempfile
from pathlib import Path

from spred_reid.app.commands import data, ingesting, learning, searching, serving, terminal
from spred_reid.app.commands.terminal import err
from spred_reid.catalog.errors import InvalidInputError


def demo(port: serving.Port = 8000) -> None:
    """Draw synthetic people, learn from a few labels, and serve. Nothing is kept afterwards."""
    from spred_reid.app.demo.dataset import write_dataset
    from spred_reid.service import access

    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InvalidInputError(f"Cannot serve on port {port}: it is taken. Use --port.") from error
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the folder is still removed
    with tempfile.TemporaryDirectory(prefix="spred-demo-") as name:
        folder = Path(name)
        os.environ["SPRED_HOME"] = str(folder / "home")  # never the user's own installation
        err.rule("Drawing synthetic people under four cameras")
        example = write_dataset(folder)
        ingesting.ingest(folder / "train.csv", batch="synthetic-street", use="train")
        ingesting.ingest(folder / "gallery.csv", batch="synthetic-gallery", use="search")
        data.import_labels(folder / "labels.csv")
        err.rule("Learning")
        learning.update(iterations=48)
        err.rule("Searching for people who were never trained on")
        searching.evaluate(folder / "query.csv", folder / "gallery.csv")
        searching.query([example], k=5)

        key = access.create_key(terminal.open_installation(), "demo", "admin")
        address = f"http://127.0.0.1:{port}"
        err.rule("Serving until Ctrl-C")
        print(f"Address: {address} (sign in with the key)\nAPI docs: {address}/docs\nKey: {key}")
        image = shlex.quote(f"image=@{example}")
        print(f"Try: curl -H 'Authorization: Bearer {key}' -F {image} {address}/query", flush=True)
        serving.serve(port=port)
