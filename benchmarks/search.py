"""Time the search alone on synthetic vectors, beside the baseline's, and measure its recall.

    python benchmarks/search.py [--crops 1000000]

The baseline needs 8 GB for a million crops. With a GPU, its index is timed too.
"""

import argparse
from functools import partial

import numpy as np
from shared.baseline import Gallery
from shared.harness import seconds
from shared.synthetic import CAMERAS, Crowd

from spred_reid.indexer.index import Filter, Rows
from spred_reid.indexer.indexes.local import LocalIndex
from spred_reid.indexer.indexes.shortlist import Compressed, Flat
from spred_reid.service.device import cuda_fault
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings

QUERIES = 200


def main(crops: int) -> None:
    crowd = Crowd(Installation(Settings()), crops)
    vectors = np.concatenate([crowd.sightings(crops // 50).astype(np.float16) for _ in range(50)])
    rows = np.arange(len(vectors))
    cameras, times = rows % CAMERAS, rows / len(rows)
    cases = {
        "no filter": (Filter(), None),
        "2%: a camera": (Filter([7]), cameras == 7),
        "0.1%: a camera and a time": (
            Filter([7], 0.5, 0.55),
            (cameras == 7) & (abs(times - 0.525) <= 0.025),
        ),
    }
    askers = {"present": crowd.sightings(QUERIES), "absent": crowd.strangers(QUERIES)}
    truth = {who: vectors @ queries.T for who, queries in askers.items()}
    baseline, feature = Gallery(len(rows)), np.ones(2048, np.float32)
    for shortlist in [Compressed] if cuda_fault("faiss") else [Compressed, Flat.on_gpu]:
        index = LocalIndex(vectors.shape[1], shortlist)
        taken = seconds(partial(index.add, [Rows(rows, vectors, cameras, times, -1 - rows)]))
        print(f"{index.kind}: {len(index)} crops, built in {taken:.1f} s")
        for name, (only, mask) in cases.items():
            for who, queries in askers.items():
                turns = [
                    (
                        seconds(partial(baseline.search, feature, mask)),
                        np.median([seconds(partial(index.search, q, 10, only)) for q in some]),
                    )
                    for some in np.split(queries, 8)
                ]
                theirs, ours = np.median(turns, axis=0)
                qualifying = truth[who] if mask is None else truth[who][mask]
                tenths = np.partition(qualifying, -10, axis=0)[-10]
                found = np.array([index.search(q, 10, only).scores for q in queries])
                print(
                    f"{name:26} {who:8} {1000 * ours:5.2f} ms against {1000 * theirs:.0f}, "
                    f"{theirs / ours:4.0f} times; recall {np.mean(tenths - 1e-5 <= found.T):.4f}"
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crops", type=int, default=1_000_000)
    main(parser.parse_args().crops)
