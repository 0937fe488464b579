from concurrent.futures import ThreadPoolExecutor

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from spred_reid.indexer.exact import ExactIndex, Filter
from spred_reid.indexer.recall import recall_at_10
from support import unit_rows


def add(index, ids, vectors):
    index.add(np.asarray(ids), vectors, np.zeros(len(ids), int), np.full(len(ids), np.nan))


def test_an_empty_index_finds_nothing():
    hits = ExactIndex(4).search(np.ones(4, np.float32), 10)
    assert (hits.crop_ids.tolist(), hits.searched) == ([], 0)


def test_a_short_result_has_no_padding():
    index = ExactIndex(2)
    add(index, [7, 8, 9], np.array([[0, 1], [1, 0], [0.8, 0.6]], np.float32))
    assert index.search(np.array([0.96, 0.28], np.float32), 3000).crop_ids.tolist() == [8, 9, 7]


@given(
    seed=st.integers(0, 1000),
    k=st.integers(1, 150),
    cameras=st.none() | st.sets(st.integers(0, 4)),
    since=st.none() | st.floats(0, 100),
    until=st.none() | st.floats(0, 100),
)
def test_filters_and_deletions_agree_with_brute_force(seed, k, cameras, since, until):
    rng = np.random.default_rng(seed)
    vectors, query, ids = unit_rows(rng, 120, 8), unit_rows(rng, 8), rng.permutation(500)[:120]
    camera, time = rng.integers(0, 4, 120), rng.uniform(0, 100, 120)
    time[::7] = np.nan
    index = ExactIndex(8)
    for part in np.array_split(np.arange(120), 5):
        index.add(ids[part], vectors[part], camera[part], time[part])
    removed = set(rng.choice(500, 100).tolist())
    index.remove(removed)

    expected = [
        ids[row]
        for row in np.argsort(-(vectors @ query))
        if ids[row] not in removed
        and (cameras is None or camera[row] in cameras)
        and (since is None or time[row] >= since)
        and (until is None or time[row] <= until)
    ]
    hits = index.search(query, k, Filter(cameras, since, until))
    assert (hits.crop_ids.tolist(), hits.searched) == (expected[:k], len(expected))


def test_searches_overlap_adds_and_deletes_safely():
    rng = np.random.default_rng(0)
    index, vectors = ExactIndex(32), unit_rows(rng, 20_001, 32)
    add(index, [0], vectors[:1])

    def write():
        for start in range(1, len(vectors), 100):
            add(index, range(start, start + 100), vectors[start : start + 100])
            index.remove([start])

    with ThreadPoolExecutor(4) as pool:
        writing = pool.submit(write)
        firsts = set(pool.map(lambda _: index.search(vectors[0], 5).crop_ids[0], range(500)))
        writing.result()
    assert (firsts, len(index)) == ({0}, 20_001 - 200)


def test_recall_notices_vectors_that_the_index_lacks():
    vectors = unit_rows(np.random.default_rng(0), 400, 16)
    index = ExactIndex(16)
    add(index, range(200), vectors[:200])
    assert recall_at_10(index, iter(np.split(vectors, 2))) < 0.7
    add(index, range(200, 400), vectors[200:])
    assert recall_at_10(index, iter(np.split(vectors, 2))) == 1
