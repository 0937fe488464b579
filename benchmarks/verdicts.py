"""Measure the verdict of POST /query, for people who are in the gallery and people who are not.

    python benchmarks/verdicts.py PRESENT.csv ABSENT.csv [--every 3]

A present person is sought in the other cameras only. Each absent crop is asked under each filter,
and together with others of its person.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from shared.harness import read_manifest, seen, spred_server

AROUND, PICTURES = timedelta(minutes=5), 4

type Row = dict[str, str]


def cases(row: Row, cameras: set[str], others: list[Row] | None) -> Iterator[tuple]:
    """Give each case's name, pictures and fields. Only an absent person has `others`."""
    elsewhere = {"camera": sorted(cameras - {row["camera"]})}
    yield "other cameras", [row], elsewhere
    if others:
        yield "no filter", [row], {}
        yield "several pictures", [row, *(other for other in others if other != row)][:PICTURES], {}
    if when := row.get("captured_at"):
        yield "other cameras, with time", [row], elsewhere | seen(row)
        if others:
            time = datetime.fromisoformat(when)
            window = {"since": str(time - AROUND), "until": str(time + AROUND)}
            yield "no filter, with time", [row], seen(row)
            yield "those ten minutes, with time", [row], window | seen(row)


def main(present: Path, absent: Path, every: int) -> None:
    verdicts = defaultdict(Counter)
    with spred_server() as server:
        cameras = {camera["name"] for camera in server.client.get("/cameras").json()}
        for who, manifest in {"present": present, "absent": absent}.items():
            rows, by_person = read_manifest(manifest), defaultdict(list)
            for row in rows if who == "absent" else ():
                by_person[row["identity"]].append(row)
            for row in rows[::every]:
                for case, pictures, fields in cases(row, cameras, by_person.get(row["identity"])):
                    answer = server.ask("/query", manifest.parent, pictures, k=1, **fields)
                    verdicts[who, case][answer["verdict"]] += 1
    for (who, case), counts in verdicts.items():
        match, uncalibrated = (counts[word] / counts.total() for word in ("match", "uncalibrated"))
        print(
            f"{who:8}{case:30} match {match:6.1%}, uncalibrated {uncalibrated:6.1%} "
            f"of {counts.total()}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("present", type=Path)
    parser.add_argument("absent", type=Path)
    parser.add_argument("--every", type=int, default=1, help="Ask only every Nth crop.")
    main(*vars(parser.parse_args()).values())
