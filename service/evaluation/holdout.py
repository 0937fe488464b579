"""The people who are never trained on, and how a model scores on them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import numpy as np

from spred_reid.catalog.examples import Example
from spred_reid.common import names
from spred_reid.indexer import metrics
from spred_reid.indexer.arrays import Floats, Mask, Vectors
from spred_reid.indexer.context.label_calibration import calibrate

_CROPS_PER_PERSON = 6
_HELD_OUT_PER_SITE = 1200
_STRANGERS_PER_SITE = 400
_LEAST_ALIKE = 0.25  # the share of people whose own views are less alike than aliases must be

SiteScores = dict[str, Floats]
"""For each site with a scorable person, each such person's mAP, in an order fixed by the crops."""


class Result(NamedTuple):
    query: Example
    average_precision: float
    first: int
    """The crop ranked first."""
    right: bool


def grouped[T, K: Hashable](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


@dataclass(frozen=True)
class EvaluationSet:
    """The crops by which models are compared.

    Each held-out crop queries the others of its site. A gallery so small would flatter every
    model, so it is filled out with crops labelled as other people.
    """

    examples: list[Example]

    @classmethod
    def choose(cls, labelled: Iterable[Example]) -> Self:
        examples = []
        for (_, held_out), crops in grouped(labelled, lambda e: (e.site, e.held_out)).items():
            people = grouped(crops, lambda example: example.identity)
            order = sorted(people, key=lambda identity: names.draw("order", identity))
            each = _CROPS_PER_PERSON if held_out else 1
            chosen = [crop for identity in order for crop in _varied(people[identity])[:each]]
            examples += chosen[: _HELD_OUT_PER_SITE if held_out else _STRANGERS_PER_SITE]
        return cls(examples)

    @property
    def crop_ids(self) -> list[int]:
        return [example.crop_id for example in self.examples]

    def held_out(self) -> Self:
        return type(self)([example for example in self.examples if example.held_out])

    def people_across_cameras(self, site: str) -> int:
        """Count a site's held-out people who can be searched for in another camera."""
        own = (example for example in self.examples if example.held_out and example.site == site)
        people = grouped(own, lambda example: example.person_id).values()
        return sum(len({crop.camera_id for crop in crops}) > 1 for crops in people)

    def among(self, *models: Mapping[int, Vectors]) -> Self:
        """Keep the crops that every model has embedded. The others have been deleted."""
        return type(self)([e for e in self.examples if all(e.crop_id in model for model in models)])

    def without_aliases(self, *models: Mapping[int, Vectors]) -> Self:
        """Leave out the names that all these models take for another of a held-out person's.

        Only where one is automatic, as nobody has said that such names differ. A single alias would
        otherwise be the likest stranger by far, and put the threshold beyond most true matches.
        """
        aliases = set()
        for examples in grouped(self.examples, lambda example: example.site).values():
            people = sorted(
                grouped(examples, lambda example: example.person_id).values(),
                key=lambda crops: (not crops[0].held_out, crops[0].automatic, -len(crops)),
            )
            held_out, automatic = np.array([(p[0].held_out, p[0].automatic) for p in people]).T
            alike = np.all([_look_like_one(people, vectors) for vectors in models], axis=0)
            doubted = np.triu(alike & held_out[:, None] & (automatic | automatic[:, None]), k=1)
            aliases |= {people[later][0].person_id for later in np.flatnonzero(doubted.any(axis=0))}
        return type(self)([e for e in self.examples if e.person_id not in aliases])

    def answer(self, vectors: Mapping[int, Vectors]) -> dict[str, list[Result]]:
        """For each site that has any, how each held-out crop with a true match fares as a query."""
        results = {}
        for site, examples in grouped(self.examples, lambda example: example.site).items():
            gallery, asks = _embeddings(examples, vectors), [e for e in examples if e.held_out]
            found = metrics.score(gallery[np.array([e.held_out for e in examples])], gallery)
            if len(found.rows):
                results[site] = [
                    Result(asks[row], float(average_precision), examples[best].crop_id, bool(right))
                    for row, average_precision, best, right in zip(
                        found.rows, found.average_precision, found.firsts, found.rank1, strict=True
                    )
                ]
        return results

    def score(self, vectors: Mapping[int, Vectors]) -> SiteScores:
        scores = {}
        for site, results in self.answer(vectors).items():
            person = np.unique([r.query.person_id or 0 for r in results], return_inverse=True)[1]
            scores[site] = np.bincount(
                person, [r.average_precision for r in results]
            ) / np.bincount(person)
        return scores

    def calibrate(self, vectors: Mapping[int, Vectors]) -> dict[str, dict[str, Any]]:
        """Calibrate each site that has enough held-out people, in the form that is stored.

        People who were trained on score lower than real strangers would, so they do not count.
        """
        sites = grouped(self.held_out().examples, lambda example: example.site)
        fitted = {site: calibrate(_embeddings(crops, vectors)) for site, crops in sites.items()}
        return {site: asdict(found) for site, found in fitted.items() if found}


def _embeddings(
    examples: Sequence[Example], vectors: Mapping[int, Vectors]
) -> metrics.LabelledEmbeddings:
    return metrics.LabelledEmbeddings(
        np.stack([vectors[example.crop_id] for example in examples]),
        np.array([example.person_id for example in examples]),
        np.array([example.camera_id for example in examples]),
    )


def _look_like_one(people: Sequence[Sequence[Example]], vectors: Mapping[int, Vectors]) -> Mask:
    """For each two people, whether their crops are as alike as one's own are across cameras."""
    views = [_embeddings(crops, vectors) for crops in people]
    own = [
        (seen.vectors @ seen.vectors.T)[across].mean()
        for seen in views
        if (across := seen.camera_ids != seen.camera_ids[:, None]).any()
    ]
    means = np.stack([seen.vectors.mean(axis=0) for seen in views])
    alike: Mask = means @ means.T > (np.quantile(own, _LEAST_ALIKE) if own else np.inf)
    return alike


def _varied(examples: Sequence[Example]) -> list[Example]:
    """One crop of each track, taking the cameras in turn."""
    passes = grouped(examples, lambda example: example.track_key)
    middles = (crops[len(crops) // 2] for crops in passes.values())
    cameras = grouped(middles, lambda example: example.camera_id)
    return [example for turn in zip_longest(*cameras.values()) for example in turn if example]
