"""Measure the no-match verdict of the live release, with half of the queried people absent.

    python benchmarks/verdicts.py QUERY.csv GALLERY.csv

Each gallery is a random part of what is left once they are removed. A person is present when it
has a crop of theirs, and across when one is from another camera, which alone then counts.
"""

import argparse
from pathlib import Path

import numpy as np

from spred_reid.catalog import releases
from spred_reid.common.progress import quiet
from spred_reid.formats.sheets import manifests
from spred_reid.indexer.calibration import Calibration
from spred_reid.service.evaluation.test_set import embed_entries
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings

RATES, SIZES = (0.01, 0.02, 0.05, 0.1, 0.2), (1500, 15_000)


def main(query_manifest: Path, gallery_manifest: Path, strangers: Path | None) -> None:
    installation, rng = Installation(Settings()), np.random.default_rng(0)
    with installation.database.read() as connection:
        live = releases.live(connection)
    queries, gallery = (
        list(manifests.on_this_machine(path, ["identity"]).entries)
        for path in (query_manifest, gallery_manifest)
    )
    people = sorted({entry.identity for entry in queries})
    removed = set(rng.permutation(people)[: len(people) // 2])
    gallery = [entry for entry in gallery if entry.identity not in removed]
    gallery += manifests.on_this_machine(strangers, []).entries if strangers else []
    asked, stored = (
        embed_entries(installation, live, entries, quiet) for entries in (queries, gallery)
    )
    absent = np.array([entry.identity in removed for entry in queries])
    for size in SIZES:
        rows = rng.permutation(len(gallery))[:size]
        scores = asked @ stored[rows].T
        same, alike = (
            np.array([getattr(q, field) for q in queries])[:, None]
            == [getattr(gallery[r], field) for r in rows]
            for field in ("identity", "camera")
        )
        best, best_across = scores.max(axis=1), np.where(same & alike, -1, scores).max(axis=1)
        for rate in RATES:
            threshold = Calibration(**live.calibration).threshold(rate, len(rows))
            print(
                f"{len(rows):6} crops, {rate:4.0%} asked: "
                f"false {np.mean(best[absent] >= threshold.score):5.1%}, "
                "reported {:.1%} to {:.1%}; ".format(*threshold.rate_interval)
                + f"present {np.mean(best[same.any(axis=1)] >= threshold.score):.0%}, "
                f"across {np.mean(best_across[(same & ~alike).any(axis=1)] >= threshold.score):.0%}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=Path)
    parser.add_argument("gallery", type=Path)
    parser.add_argument("--strangers", type=Path, help="A manifest of others, to fill the gallery.")
    main(*vars(parser.parse_args()).values())
