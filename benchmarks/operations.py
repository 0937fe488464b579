"""Time every operation through HTTP and the command line, at a small and a large size.

    python benchmarks/operations.py QUERY.csv [--large 1000000]

Small is a copy of the installation in SPRED_HOME; large adds synthetic crops and vectors. An
operation that should not depend on the size should have a ratio near 1.
"""

import argparse
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import psutil
from shared.harness import SPRED, Server, read_images, seconds, spred_server
from shared.synthetic import MONTH, START, add_twin, copied_home, grow

from spred_reid.service.crops import browse
from spred_reid.service.installation import Installation

LABELS, UPLOADS = 5000, 50
LISTINGS = (
    *("/labels", "/crops", "/batches", "/releases", "/updates", "/status", "/cameras"),
    *("/identities", "/labels/suggestions", "/labels/queue", "/labels/contradictions", "/"),
)
PAGES = (
    *("search", "label", "contradictions", "identities", "identities?containing=nobody"),
    *("identities/one?site=default&name=h1", "updates", "releases", "batches", "cameras", "audit"),
)
COMMANDS = (
    "--help",
    "query crops/0.jpg",
    "ingest crops --camera c",
    "labels import labels.csv",
    "labels export",
    "batches list",
    "releases list",
    "releases promote {twin}",
    "releases rollback",
    "erase --crop 4 --yes",
)
Figures = Iterator[tuple[str, float]]


def sheet(installation: Installation, prefix: str) -> bytes:
    crops = browse.list_crops(installation, batch=None, after=0, limit=LABELS).crops
    rows = (f"{crop.batch},{crop.file},{prefix}{crop.crop_id // 10}\n" for crop in crops)
    return f"batch,file,identity\n{''.join(rows)}".encode()


def over_http(
    server: Server, installation: Installation, images: list[bytes], twin: int
) -> Figures:
    def call(method: str, path: str, **request: object) -> float:
        return seconds(lambda: server.client.request(method, path, **request).raise_for_status())

    def until_served(method: str, path: str) -> float:
        start, ask = time.perf_counter(), partial(server.client.post, files={"image": images[0]})
        live = server.client.request(method, path).raise_for_status().json()["id"]
        while ask("/query").json()["release"] != live:
            time.sleep(0.2)
        return time.perf_counter() - start

    yield "start to ready", server.start_seconds
    for name, fields in {
        "": {},
        ", by cosine": {"rerank": "false"},
        ", k 1000": {"k": "1000"},
    }.items():
        times = server.time_queries(images[:40] if fields else images, **fields)
        yield f"POST /query{name}, median", median(times) / 1000
        if not fields:
            yield "POST /query, p95", np.percentile(times, 95) / 1000
    yield "server memory, GB", psutil.Process(server.pid).memory_info().rss / 1e9
    yield (
        f"POST /labels, {LABELS}",
        call("POST", "/labels", files={"file": sheet(installation, "h")}),
    )
    for path in (*LISTINGS, *(f"/ui/{page}" for page in PAGES)):
        yield f"GET {path[:30]}", median(call("GET", path) for _ in range(3))
    asked = {"files": {"image": images[0]}, "data": {"group": "track", "k": 24}}
    yield "POST /ui/search", median(call("POST", "/ui/search", **asked) for _ in range(3))
    yield "DELETE /crops/{id}", median(call("DELETE", f"/crops/{n}") for n in (1, 2, 3))
    yield "promote, until served", until_served("POST", f"/releases/{twin}/promote")
    yield "rollback, until served", until_served("POST", "/releases/rollback")
    files = [("files", (f"{n}.jpg", image)) for n, image in enumerate(images[:UPLOADS])]
    yield f"POST /batches, {UPLOADS}", call("POST", "/batches", files=files, data={"camera": "h"})


def expiring(server: Server, images: list[bytes]) -> Figures:
    """The oldest fifth, or at the small size nothing, while one client searches."""
    days = (datetime.now(UTC) - START - MONTH / 5) / timedelta(days=1)
    command, times = ["env", f"SPRED_RETENTION_DAYS={days}", SPRED, "expire"], []
    start = time.perf_counter()
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            times += server.time_queries(images[:10])
    yield "expire", time.perf_counter() - start
    yield "POST /query meanwhile, p95", np.percentile(times, 95) / 1000
    yield "POST /query meanwhile, slowest", max(times) / 1000


def by_command(installation: Installation, images: list[bytes], twin: int) -> Figures:
    folder = installation.settings.home.with_name("crops")
    folder.mkdir()
    for number, image in enumerate(images[:UPLOADS]):
        (folder / f"{number}.jpg").write_bytes(image)
    folder.with_name("labels.csv").write_bytes(sheet(installation, "c"))
    for command in (command.format(twin=twin) for command in COMMANDS):
        run = partial(subprocess.run, cwd=folder.parent, check=True, stdout=subprocess.DEVNULL)
        yield command, seconds(partial(run, [SPRED, *command.split()]))


def measure(images: list[bytes], prepare: Callable[[Installation], None]) -> dict[str, float]:
    with (
        copied_home() as installation,
        patch.dict(os.environ, SPRED_HOME=str(installation.settings.home)),
    ):
        prepare(installation)
        twin = add_twin(installation)
        with spred_server() as server:
            figures = dict(over_http(server, installation, images, twin))
            figures |= expiring(server, images)
        return figures | dict(by_command(installation, images, twin))


def main(manifest: Path, large: int) -> None:
    images = read_images(manifest, 200)
    smaller, larger = measure(images, lambda _: None), measure(images, partial(grow, crops=large))
    print(f"{'seconds':34} {'small':>8} {'large':>8} {'ratio':>6}")
    for name, small in smaller.items():
        print(f"{name:34} {small:8.3f} {larger[name]:8.3f} {larger[name] / small:6.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--large", type=int, default=1_000_000)
    main(*vars(parser.parse_args()).values())
