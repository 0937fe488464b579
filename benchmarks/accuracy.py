"""Score POST /query on a test set whose gallery is the installation's only searchable batch.

    python benchmarks/accuracy.py QUERY.csv GALLERY.csv [--rerank]

The scoring is written apart from the product's own, as a check on `spred-reid evaluate`. A true
match that is not among the 500 returned counts as never found.
"""

import argparse
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from shared.harness import read_manifest, spred_server


def main(query_manifest: Path, gallery_manifest: Path, rerank: bool) -> None:
    gallery = {row["file"]: row for row in read_manifest(gallery_manifest)}
    crops = Counter(row["identity"] for row in gallery.values())
    views = Counter((row["identity"], row["camera"]) for row in gallery.values())

    def findable(query: dict[str, str]) -> int:
        return crops[query["identity"]] - views[query["identity"], query["camera"]]

    def ask(query: dict[str, str]) -> tuple[float, bool, bool]:
        image = (query_manifest.parent / query["file"]).read_bytes()
        answer = server.client.post(
            "/query", files={"image": image}, data={"k": 500, "rerank": rerank}
        )
        ranking = answer.raise_for_status().json()
        right = [
            row["identity"] == query["identity"]
            for row in (gallery[match["file"]] for match in ranking["matches"])
            if (row["identity"], row["camera"]) != (query["identity"], query["camera"])
        ]
        ranks = [rank for rank, hit in enumerate(right, 1) if hit]
        precision = sum(found / rank for found, rank in enumerate(ranks, 1)) / findable(query)
        return precision, right[0], ranking["verdict"] == "match"

    with spred_server() as server, ThreadPoolExecutor(2) as pool:
        results = list(pool.map(ask, filter(findable, read_manifest(query_manifest))))
    precision, first, matched = (100 * mean(column) for column in zip(*results, strict=True))
    print(f"{len(results)} queries: mAP {precision:.2f}, Rank-1 {first:.2f}, match {matched:.1f}%")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=Path)
    parser.add_argument("gallery", type=Path)
    parser.add_argument("--rerank", action="store_true")
    main(*vars(parser.parse_args()).values())
