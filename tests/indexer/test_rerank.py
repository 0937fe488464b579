import numpy as np
import pytest

from spred_reid.indexer.arrays import unit
from spred_reid.indexer.rerank import CANDIDATES, rerank
from support import unit_rows


def test_shared_neighbours_lift_the_right_person():
    rng = np.random.default_rng(0)
    person = np.arange(60).repeat(16)
    vectors = unit(unit_rows(rng, 60, 32)[person] + 1.1 * unit_rows(rng, len(person), 32))
    plain = reranked = 0
    for query in range(0, len(person), 16):
        nearest = np.argsort(-(vectors @ vectors[query]))[1:301]
        scores = rerank(vectors[query], vectors[nearest])
        right = person[nearest] == person[query]
        plain += right[:15].sum()
        reranked += right[np.argsort(-scores)[:15]].sum()
        assert scores[CANDIDATES:].max() <= scores[:CANDIDATES].min() + 1e-3
    assert reranked > 1.1 * plain


@pytest.mark.parametrize("count", [0, 1, 2, 50])
def test_few_or_identical_crops_get_finite_scores(count):
    query = unit_rows(np.random.default_rng(0), 8)
    scores = rerank(query, np.tile(query, (count, 1)))
    assert (len(scores), np.isfinite(scores).all()) == (count, True)
