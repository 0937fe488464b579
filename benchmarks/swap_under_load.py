"""Run an update on the installation in SPRED_HOME while one client queries without pause.

    python benchmarks/swap_under_load.py IMAGE

The same image is asked throughout, so every answer from one release must be the same. An answer
that mixed one release's model with another's index would show as a second kind.
"""

import argparse
import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from harness import spred_server

DEADLINE = 3 * 3600  # seconds
AROUND = 100  # queries before the update, and after it


def main(image: Path) -> None:
    picture = image.read_bytes()
    answers, times, failures = defaultdict(set), defaultdict(list), []

    def ask(phase: str) -> None:
        for _ in range(AROUND):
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
        location = client.post("/updates").headers["location"]
        while not (update := client.get(location).json())["finished_at"]:
            if time.monotonic() > started + DEADLINE:
                raise SystemExit("The update is still running; giving up.")
            ask("during")
        took = time.monotonic() - started
        ask("after")

    print(json.dumps(update, indent=2))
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
