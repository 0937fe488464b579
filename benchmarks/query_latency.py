"""Time POST /query on the installation in SPRED_HOME, beside the baseline on as many crops.

    python benchmarks/query_latency.py QUERY.csv

One client asks the two servers in alternating bursts, so that a noisy machine slows both alike.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from harness import read_manifest, server, spred_server

BURSTS, PER_BURST, WARM_UP = 10, 25, 5
# Left to spin, NumPy's idle threads take the cores from torch's and slow the baseline unfairly.
BASELINE = (
    "env",
    "OPENBLAS_NUM_THREADS=1",
    sys.executable,
    Path(__file__).with_name("baseline.py"),
)


def main(manifest: Path) -> None:
    rows = read_manifest(manifest)[: BURSTS * PER_BURST]
    images = [(manifest.parent / row["file"]).read_bytes() for row in rows]
    times: dict[str, list[float]] = {"baseline": [], "spred-reid": []}
    with spred_server() as spred:
        crops = spred.get("/status").json()["serving"]["indexed"]
        with server(*map(str, BASELINE), "--crops", str(crops)) as baseline:
            for burst in range(BURSTS):
                for name, client in zip(times, (baseline, spred), strict=True):
                    for number, image in enumerate(images[burst::BURSTS]):
                        start = time.perf_counter()
                        client.post("/query", files={"image": image}).raise_for_status()
                        if number >= WARM_UP:
                            times[name].append(1000 * (time.perf_counter() - start))
    print(f"POST /query, {crops} crops, one client")
    for name, taken in times.items():
        print(
            f"{name:12} median {np.median(taken):6.1f} ms  p95 {np.percentile(taken, 95):6.1f} ms"
        )
    print(f"ratio of medians: {np.median(times['baseline']) / np.median(times['spred-reid']):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=Path)
    main(parser.parse_args().queries)
