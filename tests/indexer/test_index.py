"""What every index must do. Those with shortlists are made to use them from a few rows on."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from unittest.mock import Mock

import faiss
import numpy as np
import pytest

from spred_reid.common.errors import StoreUnavailableError
from spred_reid.indexer.index import Filter, Rows
from spred_reid.indexer.indexes.local import LocalIndex
from spred_reid.indexer.indexes.scanner import Scanner
from spred_reid.indexer.indexes.shortlist import Compressed, Flat
from spred_reid.indexer.recall import recall_at_10
from spred_reid.service.device import cuda_fault
from support import service, unit_rows

WIDTH = 64


class LikeAGpuIndex(faiss.IndexFlatIP):
    def __init__(self):
        super().__init__(WIDTH)

    def search(self, queries, k):
        assert k <= 2048, "faiss refuses more on a GPU"
        return super().search(queries, k)


@pytest.fixture(params=["exact", "compressed", "flat", "gpu", "milvus"])
def index(request):
    if request.param == "milvus":
        from spred_reid.indexer.indexes.milvus import Milvus, MilvusIndex

        milvus, name = Milvus(service("MILVUS_URL"), None), f"test_{uuid.uuid4().hex}"
        milvus.create(name, WIDTH)
        yield MilvusIndex(milvus, name)
        milvus.drop(name)
        return
    if request.param == "gpu" and (fault := cuda_fault("faiss")):
        pytest.skip(fault)
    shortlist = {
        "exact": None,
        "compressed": Compressed,
        "flat": lambda _: Flat(LikeAGpuIndex),
        "gpu": Flat.on_gpu,
    }[request.param]
    yield LocalIndex(WIDTH, shortlist, exact_up_to=1000)


def people(rng, crops):
    centres = unit_rows(rng, crops // 15, WIDTH)[rng.integers(crops // 15, size=crops)]
    vectors = centres + 0.6 * unit_rows(rng, crops, WIDTH)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)


def add(index, ids, vectors):
    ids = np.asarray(ids)
    index.add([Rows(ids, vectors, np.zeros(len(ids), int), np.full(len(ids), np.nan), -ids)])


def test_an_empty_index_finds_nothing(index):
    hits = index.search(np.ones(WIDTH, np.float32), 10)
    assert (hits.rows.crop_ids.tolist(), hits.searched, len(index)) == ([], 0, 0)


def test_a_short_result_has_no_padding(index):
    vectors = np.pad([[0, 1], [1, 0], [0.8, 0.6], [0.96, 0.28]], [(0, 0), (0, WIDTH - 2)])
    add(index, [7, 8, 9], vectors[:3].astype(np.float16))
    hits = index.search(vectors[3].astype(np.float32), 1001)
    assert hits.rows.crop_ids.tolist() == [8, 9, 7]
    assert hits.scores == pytest.approx([0.96, 0.936, 0.28], abs=1e-3)
    assert np.array_equal(hits.rows.vectors, vectors[[1, 2, 0]].astype(np.float16))


def test_filters_and_deletions_agree_with_brute_force(index):
    rng, crops = np.random.default_rng(0), 6000
    vectors, ids = people(rng, crops), rng.permutation(10**6)[:crops] + 2**40
    camera = rng.choice(4, crops, p=[0.7, 0.28, 0.019, 0.001])
    time = np.where(rng.random(crops) < 0.1, np.nan, 1.8e9 + rng.integers(0, 100, crops) / 4)
    for part in np.split(np.arange(crops), [10, 1500, 1510, 5950]):
        index.add([Rows(ids, vectors, camera, time, -ids)[part]])
    removed = rng.random(crops) < 0.2
    index.remove([*ids[removed].tolist(), 12345])
    assert len(index) == np.count_nonzero(~removed)

    found = wanted = 0
    for _ in range(60):
        cameras = [None, None, [], [0], [1, 9], [2], [3]][rng.integers(7)]
        since, until = (
            None if rng.random() < 0.6 else 1.8e9 + rng.integers(100) / 4 for _ in range(2)
        )
        qualifies = ~removed & np.isin(camera, camera if cameras is None else cameras)
        qualifies &= (since is None or time >= since) & (until is None or time <= until)
        query, k = vectors[rng.integers(crops)].astype(np.float32), rng.choice([1, 10, 10, 300])
        scores = np.where(qualifies, vectors @ query, -np.inf)
        expected = ids[np.argsort(-scores)[: min(k, qualifies.sum())]]

        hits = index.search(query, int(k), Filter(cameras, since, until))
        assert (len(set(hits.rows.crop_ids)), hits.searched) == (len(expected), qualifies.sum())
        assert set(hits.rows.crop_ids) <= set(ids[qualifies])
        assert np.all(np.diff(hits.scores) <= 0)
        assert hits.scores == pytest.approx(hits.rows.vectors @ query, abs=1e-5)
        found, wanted = found + np.isin(expected, hits.rows.crop_ids).sum(), wanted + len(expected)
    assert found >= 0.99 * wanted


def test_a_tracks_frames_are_found_however_they_arrived_and_a_long_one_is_thinned(index):
    rng, ids = np.random.default_rng(0), np.arange(90)
    keys = rng.permutation([*[7] * 60, *[3] * 4, *range(-26, 0)])
    rows = Rows(ids, people(rng, 90), ids % 5, np.where(ids % 2, np.nan, ids), keys)
    for part in np.split(ids, [10, 11, 50]):
        index.add([rows[part]])
    short, long = ids[keys == 3], ids[keys == 7]
    index.remove(short[:1].tolist())

    found = index.frames(np.array([-5, 3, 7, 99]), 6)

    assert sorted(found.crop_ids) == sorted([*ids[keys == -5], *short[1:], *long[::10]])
    for name, column in vars(found).items():
        assert np.array_equal(column, vars(rows[found.crop_ids])[name], equal_nan=True)
    assert len(index.frames(np.array([], int), 6)) == len(index.frames(np.array([99]), 6)) == 0


def test_extra_hits_follow_the_nearest_and_are_nearly_the_next(index):
    vectors = people(np.random.default_rng(0), 6000)
    add(index, range(6000), vectors)
    query = vectors[0].astype(np.float32)
    found, order = index.search(query, 5, up_to=200).rows.crop_ids, np.argsort(-(vectors @ query))
    assert (len(found), found[:5].tolist()) == (200, order[:5].tolist())
    assert np.isin(order[:200], found).mean() > 0.9


def test_k_hits_remain_when_the_nearest_are_removed(index):
    vectors = people(np.random.default_rng(0), 6000)
    query = vectors[0].astype(np.float32)
    order = np.argsort(-(vectors @ query))
    add(index, range(6000), vectors)
    for gone in (2500, 5990):  # more than a GPU can list, then enough to reclaim their memory
        index.remove(order[:gone].tolist())
        assert index.search(query, 10).scores == pytest.approx(
            vectors[order[gone : gone + 10]] @ query, abs=0.01
        )


def test_searches_overlap_adds_and_deletes_safely(index):
    vectors = people(np.random.default_rng(0), 4001)
    add(index, [0], vectors[:1])

    def write():
        for start in range(1, len(vectors), 200):
            add(index, range(start, start + 200), vectors[start : start + 200])
            index.remove([start])

    def ask():
        firsts = set()
        while not firsts or not writing.done():
            firsts.add(index.search(vectors[0].astype(np.float32), 5).rows.crop_ids[0])
        return firsts

    with ThreadPoolExecutor(3) as pool:
        writing = pool.submit(write)
        asking = [pool.submit(ask) for _ in range(2)]
    writing.result()
    assert ([firsts.result() for firsts in asking], len(index)) == ([{0}, {0}], 4001 - 20)


def test_an_add_that_failed_can_be_repeated(index):
    ids = np.arange(30)
    rows = Rows(ids, people(np.random.default_rng(0), 30), 0 * ids, np.zeros(30), -ids)

    def broken():
        yield rows
        raise StoreUnavailableError

    with pytest.raises(StoreUnavailableError):
        index.add(broken())
    index.add([rows])
    assert sorted(index.search(np.ones(WIDTH, np.float32), 100).rows.crop_ids) == list(range(30))


def test_a_large_gallery_is_compressed_and_stays_right_as_it_drifts():
    """The codes are learned where only a few directions vary, and later crops use the others."""
    rng, index = np.random.default_rng(0), LocalIndex(WIDTH, exact_up_to=1000)
    early, late = people(rng, 1500), people(rng, 30_000)
    early[:, 8:] /= 20
    add(index, range(1000), early[:1000])
    assert "exact" in index.kind
    add(index, range(1000, 1500), early[1000:])
    add(index, range(1500, 31_500), late)
    assert "PQ" in index.kind
    assert recall_at_10(index, iter([late, early])) >= 0.99


def test_recall_notices_vectors_that_the_index_lacks():
    vectors, index = people(np.random.default_rng(0), 400), LocalIndex(WIDTH)
    add(index, range(200), vectors[:200])
    assert recall_at_10(index, iter(np.split(vectors, 2))) < 0.7
    add(index, range(200, 400), vectors[200:])
    assert recall_at_10(index, iter(np.split(vectors, 2))) == 1


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("k", [10, 129, 1000])
def test_a_gpu_shortlist_serves_every_k_without_scanning_all_rows(monkeypatch, k, on_gpu):
    if on_gpu and (fault := cuda_fault("faiss")):
        pytest.skip(fault)
    vectors, scanned = people(np.random.default_rng(0), 60_000), []
    index = LocalIndex(WIDTH, Flat.on_gpu if on_gpu else lambda _: Flat(LikeAGpuIndex))
    add(index, range(len(vectors)), vectors)

    def counted(scanner, stored, rows, *rest, best=Scanner.best):
        scanned.append(len(rows))
        return best(scanner, stored, rows, *rest)

    monkeypatch.setattr(Scanner, "best", counted)
    query = vectors[0].astype(np.float32)
    exact = np.sort(vectors.astype(np.float32) @ query)[::-1]
    assert index.search(query, k).scores == pytest.approx(exact[:k], abs=1e-4)
    assert sum(scanned) < len(vectors) / 3


def test_an_index_that_has_settled_still_finds_every_crop(index):
    vectors = people(np.random.default_rng(0), 1500)
    add(index, range(1500), vectors)
    index.settle()
    assert recall_at_10(index, iter([vectors])) >= 0.99


def test_milvus_is_flushed_and_waited_for_until_its_graph_is_built():
    from spred_reid.indexer.indexes.milvus import MilvusIndex

    client = Mock()
    client.describe_index.side_effect = [{"pending_index_rows": rows} for rows in (9, 0)]
    MilvusIndex(Mock(client=client, reached=nullcontext), "crops").settle()
    calls = [name for name, *_ in client.method_calls]
    assert calls == ["flush", "describe_index", "describe_index"]
