"""What the benchmarks share: manifests, servers on this machine, and a light client."""

import csv
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import httpx2

SPRED = str(Path(sys.executable).with_name("spred-reid"))


def read_manifest(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def read_images(manifest: Path, count: int) -> list[bytes]:
    """Evenly spread over the manifest."""
    rows = read_manifest(manifest)
    chosen = rows[:: max(1, len(rows) // count)][:count]
    return [(manifest.parent / row["file"]).read_bytes() for row in chosen]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@dataclass(frozen=True)
class Server:
    client: httpx2.Client
    pid: int
    start_seconds: float

    def ask(self, path: str, folder: Path, rows: list[dict[str, str]], **fields: object) -> dict:
        """Post some of a manifest's pictures, which all show one person."""
        files = [("image", (folder / row["file"]).read_bytes()) for row in rows]
        return self.client.post(path, files=files, data=fields).raise_for_status().json()

    def time_queries(self, images: list[bytes], **fields: str) -> list[float]:
        """In milliseconds. Requests are encoded first, as the client shares the server's cores."""
        build, url = self.client.build_request, self.client.base_url
        requests = [build("POST", "/query", files={"image": i}, data=fields) for i in images]
        encoded, times = [(r.read(), dict(r.headers)) for r in requests], []
        with closing(HTTPConnection(url.host, url.port)) as connection:
            for body, headers in encoded:
                start = time.perf_counter()
                connection.request("POST", "/query", body, headers)
                response = connection.getresponse()
                answer = response.read()
                times.append(1000 * (time.perf_counter() - start))
                if response.status != 200:
                    raise RuntimeError(answer)
        return times


@contextmanager
def server(*command: str) -> Iterator[Server]:
    """Run a server on a free port, and give it once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    start = time.perf_counter()
    with (
        subprocess.Popen([*command, "--port", str(port)], stdout=sys.stderr) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx2.TransportError):
                    client.get("/readyz").raise_for_status()
                    break
                time.sleep(0.05)
            yield Server(client, process.pid, time.perf_counter() - start)
        finally:
            process.terminate()


@contextmanager
def spred_server() -> Iterator[Server]:
    """Serve the installation in SPRED_HOME, with a new admin's key and no nightly job."""
    create = [SPRED, "keys", "create", f"benchmark-{uuid.uuid4()}", "--role", "admin"]
    key = subprocess.check_output(create, text=True).strip()
    with server("env", "SPRED_SCHEDULE=off", SPRED, "serve") as running:
        running.client.headers["Authorization"] = f"Bearer {key}"
        yield running


def seen(row: dict[str, str]) -> dict[str, str]:
    """The fields that say where and when a manifest's crop was taken."""
    return {"seen_camera": row["camera"], "seen_at": row["captured_at"]}
