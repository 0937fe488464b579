"""Time POST /query on the installation in SPRED_HOME, beside the baseline on as many crops.

    python benchmarks/queries.py QUERY.csv

The two servers are asked in alternating bursts, so that a noisy machine slows both alike.
"""

import argparse
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from shared.harness import Server, read_images, seconds, server, spred_server

BURSTS, PER_BURST, WARM_UP, CLIENTS = 8, 24, 4, 8
# Left to spin, NumPy's idle threads take the cores from torch's and slow the baseline unfairly.
BASELINE = (
    "env",
    "OPENBLAS_NUM_THREADS=1",
    sys.executable,
    Path(__file__).parent / "shared/baseline.py",
)


def throughput(asked: Server, images: list[bytes]) -> float:
    with ThreadPoolExecutor(CLIENTS) as pool:
        shares = [images[client::CLIENTS] for client in range(CLIENTS)]
        return len(images) / seconds(lambda: list(pool.map(asked.time_queries, shares)))


def main(manifest: Path) -> None:
    images, times, rates = read_images(manifest, BURSTS * PER_BURST), defaultdict(list), []
    with spred_server() as spred:
        crops = spred.client.get("/status").json()["serving"]["indexed"]
        with server(*map(str, BASELINE), "--crops", str(crops)) as baseline:
            for burst in (images[n::BURSTS] for n in range(BURSTS)):
                times["baseline"] += baseline.time_queries(burst)[WARM_UP:]
                times["spred-reid"] += spred.time_queries(burst)[WARM_UP:]
                times["cosine"] += spred.time_queries(burst, rerank="false")[WARM_UP:]
            for _ in range(3):
                rates.append([throughput(baseline, images[:48]), throughput(spred, images)])
    print(f"POST /query, {crops} crops, one client")
    for name, taken in times.items():
        median, p95 = np.percentile(taken, [50, 95])
        ratio = np.median(times["baseline"]) / median
        print(f"{name:12} median {median:6.1f} ms  p95 {p95:6.1f} ms  {ratio:.2f} times")
    theirs, ours = np.median(rates, axis=0)
    print(f"{CLIENTS} clients: {ours:.1f} against {theirs:.1f} a second, {ours / theirs:.2f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=Path)
    main(parser.parse_args().queries)
