"""Re-identification accuracy under the cross-camera rule, and its uncertainty."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from spred_reid.indexer.arrays import Floats, Ids, Mask, Vectors

_QUERIES_AT_ONCE = 256
_RESAMPLES = 2000


@dataclass(frozen=True)
class LabelledEmbeddings:
    """N crops of known people: (N, D) vectors, and who and which camera each shows."""

    vectors: Vectors
    person_ids: Ids
    camera_ids: Ids

    def __getitem__(self, rows: Mask) -> LabelledEmbeddings:
        return LabelledEmbeddings(self.vectors[rows], self.person_ids[rows], self.camera_ids[rows])


@dataclass(frozen=True)
class Scores:
    """Results in percent for each query that had a true match; the others are left out."""

    rows: Ids
    average_precision: Floats
    rank1: Floats
    firsts: Ids
    """The row of the gallery that each ranked first."""


def score(
    queries: LabelledEmbeddings,
    gallery: LabelledEmbeddings,
    similarities: Iterable[Vectors | Floats] | None = None,
) -> Scores:
    """Rank the gallery for each query, ignoring crops of its person from its own camera.

    The ranking is by cosine, unless each query's `similarities` to the gallery are given.
    """
    scored, precisions, right, firsts = [], [], [], []
    for row, similarity in enumerate(similarities or _cosines(queries.vectors, gallery.vectors)):
        same_person = gallery.person_ids == queries.person_ids[row]
        across = same_person & (gallery.camera_ids != queries.camera_ids[row])
        matches = similarity[across]
        if not len(matches):
            continue
        # A tie goes to the stranger, so that a collapsed model scores as badly as it is.
        strangers = np.sort(-similarity[~same_person])
        found = np.arange(1, len(matches) + 1)
        ranks = found + np.searchsorted(strangers, np.sort(-matches), side="right")
        scored.append(row)
        precisions.append(np.mean(found / ranks))
        right.append(ranks[0] == 1)
        firsts.append(np.where(across if right[-1] else ~same_person, similarity, -np.inf).argmax())
    return Scores(
        np.array(scored, np.int64),
        100 * np.array(precisions),
        100.0 * np.array(right),
        np.array(firsts),
    )


def _cosines(queries: Vectors, gallery: Vectors) -> Iterator[Vectors]:
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        yield from np.nan_to_num(queries[start : start + _QUERIES_AT_ONCE] @ gallery.T, nan=-1)


def bounds(values: Floats, confidence: float) -> tuple[float, float]:
    """One-sided lower and upper bounds on the mean of per-person values, by bootstrap."""
    resampled = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))).mean(axis=1)
    lower, upper = np.quantile(resampled, [1 - confidence, confidence])
    return float(lower), float(upper)
