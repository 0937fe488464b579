"""Time embedding a gallery, from stored JPEG to searchable, beside the baseline on the same device.

    python benchmarks/embedding.py GALLERY.csv

The crops go into a copy of the installation in SPRED_HOME. The baseline only reads and embeds them.
"""

import argparse
import io
from collections import defaultdict
from itertools import batched
from pathlib import Path

import numpy as np
from shared.baseline import Model
from shared.harness import read_images, seconds
from shared.synthetic import copied_home

from spred_reid.formats.records import Entry, Source
from spred_reid.service.gallery.backfill import Backfill
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.ingest import ingest
from spred_reid.service.ingest.batch_writer import Defaults

TURNS = 3


def main(manifest: Path) -> None:
    model, rates = Model(), defaultdict(list)
    with copied_home() as installation:
        live = LiveGallery(installation)
        embedder = live.current().embedder
        backfill = Backfill(installation, live.current().release, embedder)
        images = read_images(manifest, 5 * embedder.chunk_size)
        fewer = images[: max(64, len(images) // 8)]
        for turn in range(TURNS):
            for size in (1, 8, 64):
                batches = batched([io.BytesIO(image) for image in fewer], size)
                taken = seconds(lambda batches=batches: list(map(model.embed, batches)))
                rates[f"baseline, batches of {size}"].append(len(fewer) / taken)
            files = [Entry(f"{n}.jpg", io.BytesIO(image).read) for n, image in enumerate(images)]
            entries, defaults = (
                Source.of(files),
                Defaults(camera=f"t{turn}"),
            )
            count = ingest.ingest(installation, entries, defaults).accepted
            rates["spred-reid"].append(count / seconds(lambda: (backfill.run(), live.current())))
    for name, found in rates.items():
        ratio = np.median(rates["spred-reid"]) / np.median(found)
        print(f"{name:26} {np.median(found):7.1f} crops a second; ours is {ratio:.2f} times that")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gallery", type=Path)
    main(parser.parse_args().gallery)
