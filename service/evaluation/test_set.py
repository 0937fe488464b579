"""Score a release on a test set, storing nothing."""

import hashlib
from collections.abc import Sequence
from datetime import tzinfo
from itertools import batched
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field

from spred_reid.catalog import embeddings, releases
from spred_reid.catalog.releases import Release
from spred_reid.common.errors import InvalidInputError, NoReleaseError
from spred_reid.common.progress import Meter, Report, quiet
from spred_reid.common.times import parse_time
from spred_reid.formats.records import Entry
from spred_reid.formats.sheets import manifests
from spred_reid.indexer import metrics
from spred_reid.indexer.arrays import Vectors, unit
from spred_reid.indexer.index import Rows
from spred_reid.service.evaluation.default_search import DefaultSearch
from spred_reid.service.installation import Installation
from spred_reid.service.storage import artifacts
from spred_reid.service.storage.image_store import read_image


class Accuracy(BaseModel):
    mean_average_precision: float = Field(serialization_alias="mAP")
    rank1: float

    @classmethod
    def of(cls, scores: metrics.Scores, **more: Any) -> Self:
        average_precision, rank1 = scores.average_precision.mean(), scores.rank1.mean()
        return cls(
            mean_average_precision=round(average_precision, 2), rank1=round(rank1, 2), **more
        )


class Evaluation(Accuracy):
    """The accuracy by appearance alone, which is what papers report."""

    release: int
    queries: int
    skipped: int
    """Queries whose person is not in the gallery under another camera."""
    search: Accuracy | None = None
    """That of the default search for a photo, with whatever tracks and times the gallery has."""
    search_with_time: Accuracy | None = None
    """The same when it is told each query's camera and time, if the queries have times."""


class TestSet:
    """Queries and a gallery of known people, checked before any minutes are spent on embedding."""

    def __init__(self, queries: Sequence[Entry], gallery: Sequence[Entry]) -> None:
        self._entries, self._queries = [*queries, *gallery], len(queries)
        for entry in self._entries:
            entry.read(1)
        _check_scorable(queries, gallery)

    def score(
        self,
        installation: Installation,
        *,
        release_id: int | None = None,
        report: Report = quiet,
        searches: bool = False,
    ) -> Evaluation:
        """Score the served graph in percent, and with `searches` the default search too."""
        with installation.database.read() as connection:
            release = (
                releases.live(connection)
                if release_id is None
                else releases.get(connection, release_id)
            )
        if release is None:
            raise NoReleaseError

        entries = self._entries
        crops = metrics.LabelledEmbeddings(
            embed_entries(installation, release, entries, report),
            np.unique([str(entry.identity) for entry in entries], return_inverse=True)[1],
            np.unique([str(entry.camera) for entry in entries], return_inverse=True)[1],
        )
        asks = np.arange(len(entries)) < self._queries
        scores = metrics.score(crops[asks], crops[~asks])
        scored = len(scores.rank1)
        found = Evaluation.of(
            scores, release=release.id, queries=scored, skipped=self._queries - scored
        )
        if searches:
            rows = self._as_stored(crops, installation.settings.timezone)
            search, dated = DefaultSearch(rows[~asks]), not np.isnan(rows.times[asks]).all()
            meter = Meter(report, "Searching", (1 + dated) * self._queries)

            def accuracy(*, with_time: bool) -> Accuracy:
                ranked = search.scores(rows[asks], meter, with_time=with_time)
                return Accuracy.of(metrics.score(crops[asks], crops[~asks], ranked))

            found.search = accuracy(with_time=False)
            found.search_with_time = accuracy(with_time=True) if dated else None
        return found

    def _as_stored(self, crops: metrics.LabelledEmbeddings, zone: tzinfo) -> Rows:
        """Describe the crops as an index would, with the gallery's numbered from 0."""
        entries, numbers = self._entries, np.arange(len(self._entries))
        times = [e.captured_at and parse_time(e.captured_at, zone).timestamp() for e in entries]
        names = np.unique([f"{e.camera}\n{e.track}" for e in entries], return_inverse=True)[1]
        return Rows(
            numbers - self._queries,
            crops.vectors.astype(np.float16),
            crops.camera_ids + 1,
            np.array(times, float),
            np.where([bool(entry.track) for entry in entries], names + 1, -1 - numbers),
        )


def evaluate(
    installation: Installation,
    query_manifest: Path,
    gallery_manifest: Path,
    *,
    release_id: int | None = None,
    report: Report = quiet,
) -> Evaluation:
    queries, gallery = (
        list(manifests.on_this_machine(path, ["camera", "identity"]).entries)
        for path in (query_manifest, gallery_manifest)
    )
    return TestSet(queries, gallery).score(
        installation, release_id=release_id, report=report, searches=True
    )


def _check_scorable(queries: Sequence[Entry], gallery: Sequence[Entry]) -> None:
    seen_by: dict[str | None, set[str | None]] = {}
    for entry in gallery:
        seen_by.setdefault(entry.identity, set()).add(entry.camera)
    if not any(query.identity in seen_by for query in queries):
        raise InvalidInputError(
            f"None of the {len(queries)} queries has its identity in the gallery, so there is "
            "nothing to score. Check that both files spell identities alike."
        )
    if not any(seen_by.get(query.identity, set()) - {query.camera} for query in queries):
        raise InvalidInputError(
            "Every true match is from its query's own camera, and the cross-camera rule removes "
            "those. Add crops of the same people from a second camera."
        )


def embed_entries(
    installation: Installation, release: Release, entries: Sequence[Entry], report: Report
) -> Vectors:
    """Embed the files. One that is also in the live gallery has its vector there already."""
    embedder = artifacts.embedder(installation, release)
    meter = Meter(report, "Embedding", len(entries))
    vectors = []
    for chunk in batched(entries, embedder.chunk_size):
        files = [read_image(entry) for entry in chunk]
        digests = [hashlib.sha256(data).digest() for data in files]
        with installation.database.read() as connection:
            known = embeddings.by_digest(connection, release.id, digests)
        new = {key: data for key, data in zip(digests, files, strict=True) if key not in known}
        known.update(zip(new, embedder.embed_files(new.values()), strict=True))
        vectors += [known[digest] for digest in digests]
        meter.advance(len(chunk))
    return unit(np.array(vectors))
