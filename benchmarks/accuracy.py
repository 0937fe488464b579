"""Score POST /query and POST /route on a test set whose gallery is all that is searchable.

    python benchmarks/accuracy.py QUERY.csv GALLERY.csv [--every 3]

The scoring is written apart from the product's own, as a check on `spred-reid evaluate`. A true
match that is not among the 500 returned counts as never found.
"""

import argparse
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path
from statistics import mean

from shared.harness import read_manifest, seen, spred_server

FAR = timedelta(minutes=10)

type Row = dict[str, str]


def average_precision(ranked: list[str], true: set[str], own: set[str]) -> float:
    """Take files. The person's `own` that do not count as `true` are neither right nor wrong."""
    counted = [file for file in ranked if file in true or file not in own]
    ranks = [rank for rank, file in enumerate(counted, 1) if file in true]
    return 100 * sum(found / rank for found, rank in enumerate(ranks, 1)) / len(true)


def is_far(one: Row, other: Row) -> bool:
    times = [datetime.fromisoformat(t) for row in (one, other) if (t := row.get("captured_at"))]
    return len(times) > 1 and abs(times[0] - times[1]) > FAR


def track(row: Row) -> tuple[str, str]:
    return row["camera"], row.get("track") or row["file"]


def main(query_manifest: Path, gallery_manifest: Path, every: int) -> None:
    gallery, by_person = {}, defaultdict(list)
    for row in read_manifest(gallery_manifest):
        gallery[row["file"]] = row
        by_person[row["identity"]].append(row)
    figures, folder = defaultdict(list), query_manifest.parent
    with spred_server() as server:
        for query in read_manifest(query_manifest)[::every]:
            own = by_person[query["identity"]]
            across = [row for row in own if row["camera"] != query["camera"]]
            truths = {"mAP": across, "mAP far off": [row for row in across if is_far(row, query)]}
            ways = {"a photo": {}} | (
                {"with time": seen(query)} if query.get("captured_at") else {}
            )
            for way, fields in ({"by cosine": {"rerank": False}} | ways).items():
                matches = server.ask("/query", folder, [query], k=500, **fields)["matches"]
                ranked, files = [match["file"] for match in matches], {row["file"] for row in own}
                for name, rows in truths.items():
                    if true := {row["file"] for row in rows}:
                        figures[way, name].append(average_precision(ranked, true, files))
            for way, fields in ways.items():
                stops = server.ask("/route", folder, [query], **fields)["sightings"]
                rows = [
                    gallery[stop["file"]] for stop in stops if stop["camera"] != query["camera"]
                ]
                figures[way, "route, right"] += [100 * (row in own) for row in rows]
                found = set(map(track, rows))
                figures[way, "route, found"] += [
                    100 * (t in found) for t in set(map(track, across))
                ]
    for (way, name), values in sorted(figures.items()):
        if values:
            print(f"{way:10} {name:13} {mean(values):6.2f} of {len(values)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=Path)
    parser.add_argument("gallery", type=Path)
    parser.add_argument("--every", type=int, default=1, help="Ask only every Nth query.")
    main(*vars(parser.parse_args()).values())
