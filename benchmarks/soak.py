"""Query, upload, erase and swap on a copy of the installation in SPRED_HOME, and watch its memory.

python benchmarks/soak.py QUERY.csv [--minutes 30]
"""

import argparse
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle
from pathlib import Path

import psutil
from shared.harness import read_images, spred_server
from shared.synthetic import add_twin, copied_home

SAMPLES = 10
QUERY_PAUSE, UPLOAD_PAUSE, SWAP_PAUSE = 0.3, 3, 25  # seconds


def main(manifest: Path, minutes: float) -> None:
    images, answers, memory = cycle(read_images(manifest, 300)), Counter(), []

    def send(kind: str, method: str, path: str, **request: object) -> dict:
        response = server.client.request(method, path, **request)
        if not response.is_success:
            print(kind, response.text, flush=True)
        answers[kind, response.status_code] += 1
        return response.json()

    def query(_turn: int) -> None:
        send("query", "POST", "/query", files={"image": next(images)}, data={"group": "track"})

    def upload_and_erase(turn: int) -> None:
        files, fields = (
            [("files", next(images)) for _ in range(3)],
            {"name": "soak", "camera": turn % 9},
        )
        for crop_id in send("upload", "POST", "/batches", files=files, data=fields)["crop_ids"][:2]:
            send("erase", "DELETE", f"/crops/{crop_id}")

    def swap(turn: int) -> None:
        path = "rollback" if turn % 2 else f"{twin}/promote?force=true"
        send("swap", "POST", f"/releases/{path}")

    def weigh(_turn: int) -> None:
        memory.append(round(psutil.Process(server.pid).memory_info().rss / 1e6))

    def repeat(work, pause: float) -> None:
        for turn in count():
            time.sleep(pause)
            work(turn)
            if time.monotonic() > end:
                return

    with copied_home() as installation:
        os.environ["SPRED_HOME"], twin = str(installation.settings.home), add_twin(installation)
        with spred_server() as server, ThreadPoolExecutor(4) as pool:
            end = time.monotonic() + 60 * minutes
            pauses = {
                query: QUERY_PAUSE,
                upload_and_erase: UPLOAD_PAUSE,
                swap: SWAP_PAUSE,
                weigh: 60 * minutes / SAMPLES,
            }
            list(pool.map(repeat, pauses, pauses.values()))
    print("answers:", dict(answers))
    print("memory, MB:", *memory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    main(*vars(parser.parse_args()).values())
