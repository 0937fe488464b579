"""Query the installation in SPRED_HOME without pause while a command works on it.

    python benchmarks/under_load.py IMAGE [--seconds N] -- update
    python benchmarks/under_load.py IMAGE [--seconds N] -- ingest crops.csv

The same image is asked throughout, so while the gallery stands still every answer from one release
must be the same. One that mixed a model with another's index would show as a second kind.
"""

import argparse
import signal
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from shared.harness import SPRED, spred_server

BURST = 100


def main(image: Path, limit: float, command: list[str]) -> None:
    picture = image.read_bytes()
    answers, times, failures = defaultdict(set), defaultdict(list), []

    def ask(phase: str) -> None:
        for _ in range(BURST):
            start = time.perf_counter()
            response = server.client.post("/query", files={"image": picture})
            times[phase].append(1000 * (time.perf_counter() - start))
            if response.is_success:
                answers[response.json()["release"]].add(response.text)
            else:
                failures.append(response.status_code)

    with spred_server() as server:
        ask("before")
        started = time.monotonic()
        with subprocess.Popen([SPRED, *command]) as working:
            while working.poll() is None and time.monotonic() < started + limit:
                ask("during")
            working.send_signal(signal.SIGINT)
        took = time.monotonic() - started
        ask("after")

    print(f"{took:.0f} s; requests: {sum(map(len, times.values()))}; failed: {failures}")
    print(
        "kinds of answer by release:", {release: len(kinds) for release, kinds in answers.items()}
    )
    for phase, taken in times.items():
        median, p95, most = np.percentile(taken, [50, 95, 100])
        print(f"{phase:7} median {median:.1f} ms  p95 {p95:.1f} ms  slowest {most:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    parser.add_argument("--seconds", type=float, default=3 * 3600, help="Then interrupt it.")
    parser.add_argument("command", nargs="+")
    main(*vars(parser.parse_args()).values())
