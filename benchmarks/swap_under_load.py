"""Run an update on the installation in SPRED_HOME while one client queries without pause.

    python benchmarks/swap_under_load.py IMAGE

The same image is asked throughout, so every answer from one release must be the same. An answer
that mixed one release's model with another's index would show as a second kind.
"""

import argparse
import subprocess
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from harness import SPRED, spred_server

DEADLINE = 3 * 3600  # seconds
BURST = 50


def main(image: Path) -> None:
    picture = image.read_bytes()
    answers, times, failures = defaultdict(set), defaultdict(list), []

    def ask(phase: str) -> None:
        for _ in range(BURST):
            start = time.perf_counter()
            response = client.post("/query", files={"image": picture})
            times[phase].append(1000 * (time.perf_counter() - start))
            if response.is_success:
                answers[response.json()["release"]].add(response.text)
            else:
                failures.append(response.status_code)

    with spred_server() as client:
        ask("before")
        started = time.monotonic()
        with subprocess.Popen([SPRED, "update"]) as update:
            while update.poll() is None and time.monotonic() < started + DEADLINE:
                ask("during")
            update.kill()
        took = time.monotonic() - started
        ask("after")

    print(f"update: {took:.0f} s; requests: {sum(map(len, times.values()))}; failed: {failures}")
    print(
        "kinds of answer by release:", {release: len(kinds) for release, kinds in answers.items()}
    )
    for phase, taken in times.items():
        print(f"{phase:7} median {np.median(taken):.1f} ms  p95 {np.percentile(taken, 95):.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path)
    main(parser.parse_args().image)
