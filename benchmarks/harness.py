"""What the benchmarks share: manifests, and servers on this machine."""

import csv
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

SPRED = str(Path(sys.executable).with_name("spred-reid"))


def read_manifest(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


@contextmanager
def server(*command: str) -> Iterator[httpx2.Client]:
    """Run a server on a free port, and give a client once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        subprocess.Popen([*command, "--port", str(port)], stdout=sys.stderr) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx2.TransportError):
                    client.get("/readyz").raise_for_status()
                    break
                time.sleep(0.2)
            yield client
        finally:
            process.terminate()


@contextmanager
def spred_server() -> Iterator[httpx2.Client]:
    """Serve the installation in SPRED_HOME, with a new admin's key and no nightly job."""
    create = [SPRED, "keys", "create", f"benchmark-{uuid.uuid4()}", "--role", "admin"]
    key = subprocess.check_output(create, text=True).strip()
    with server("env", "SPRED_SCHEDULE=off", SPRED, "serve") as client:
        client.headers["Authorization"] = f"Bearer {key}"
        yield client
