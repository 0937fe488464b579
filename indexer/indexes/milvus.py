"""An index that many servers share: one Milvus collection for each release."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import batched
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from grpc import RpcError
from numpy.typing import NDArray
from pymilvus import DataType, MilvusClient, MilvusException

from spred_reid.common.errors import StoreUnavailableError
from spred_reid.indexer.arrays import Ids, Vectors
from spred_reid.indexer.index import EVERYTHING, Filter, Hits, Rows, spread_over

_ROWS_AT_ONCE = 5000
_FIELDS = ["vector", "camera_id", "time", "track_key"]
_UNDATED = -1e18  # Milvus stores no NaN
_BREADTH = 256  # of the graph search, at the least
_NO_IDLE_PINGS = {"grpc.keepalive_permit_without_calls": False}  # for which a server may hang up
_PATIENCE, _BULK_PATIENCE = 10, 3600  # seconds


class Milvus:
    """A connection. Its failures are StoreUnavailableErrors."""

    def __init__(self, url: str, token: str | None) -> None:
        self._address = urlsplit(url).netloc.rpartition("@")[2]
        with self.reached():
            self.client = MilvusClient(
                url,
                token=token or "",
                timeout=_PATIENCE,
                dedicated=True,
                grpc_options=_NO_IDLE_PINGS,
            )

    @contextmanager
    def reached(self) -> Iterator[None]:
        try:
            yield
        except (MilvusException, RpcError) as error:
            raise StoreUnavailableError(
                f"Milvus at {self._address} failed: {error}. "
                "Check that it is running, and SPRED_MILVUS_URL and SPRED_MILVUS_TOKEN."
            ) from error

    def collections(self) -> list[str]:
        with self.reached():
            return list(self.client.list_collections(timeout=_PATIENCE))

    def drop(self, name: str) -> None:
        with self.reached():
            self.client.drop_collection(name, timeout=_BULK_PATIENCE)

    def create(self, name: str, dimensions: int) -> None:
        """An empty collection, in place of any of that name."""
        self.drop(name)
        schema = MilvusClient.create_schema()
        schema.add_field("crop_id", DataType.INT64, is_primary=True)
        schema.add_field("vector", DataType.FLOAT_VECTOR, dim=dimensions)
        schema.add_field("camera_id", DataType.INT64)
        schema.add_field("time", DataType.DOUBLE)
        schema.add_field("track_key", DataType.INT64)
        indexes = MilvusClient.prepare_index_params()
        graph = {"M": 32, "efConstruction": 200}
        indexes.add_index("vector", index_type="HNSW", metric_type="IP", params=graph)
        indexes.add_index("track_key", index_type="INVERTED")
        with self.reached():
            # Strong, so that a search finds every crop that was added before it began.
            self.client.create_collection(
                name,
                schema=schema,
                index_params=indexes,
                consistency_level="Strong",
                timeout=_BULK_PATIENCE,
            )


class MilvusIndex:
    kind = "Milvus HNSW"

    def __init__(self, milvus: Milvus, name: str) -> None:
        self._reached, self._client, self._name = milvus.reached, milvus.client, name

    def load(self) -> None:
        with self._reached():
            self._client.load_collection(self._name, timeout=_BULK_PATIENCE)

    def __len__(self) -> int:
        return self._count("")

    def add(self, blocks: Iterable[Rows]) -> None:
        for block in blocks:
            for start in range(0, len(block), _ROWS_AT_ONCE):
                part = block[start : start + _ROWS_AT_ONCE]
                columns = {
                    "crop_id": part.crop_ids.tolist(),
                    "vector": part.vectors.tolist(),
                    "camera_id": part.camera_ids.tolist(),
                    "time": np.nan_to_num(part.times, nan=_UNDATED).tolist(),
                    "track_key": part.track_keys.tolist(),
                }
                values = zip(*columns.values(), strict=True)
                rows = [dict(zip(columns, row, strict=True)) for row in values]
                with self._reached():
                    self._client.upsert(self._name, rows, timeout=_BULK_PATIENCE)

    def remove(self, crop_ids: Collection[int]) -> None:
        for part in batched(crop_ids, _ROWS_AT_ONCE):
            with self._reached():
                self._client.delete(self._name, ids=list(part), timeout=_BULK_PATIENCE)

    def settle(self) -> None:
        """Milvus scans new rows exactly until they are flushed and their graph is built."""
        deadline = time.monotonic() + _BULK_PATIENCE
        with self._reached():
            self._client.flush(self._name, timeout=_BULK_PATIENCE)
            while self._client.describe_index(self._name, "vector", _PATIENCE)[
                "pending_index_rows"
            ]:
                if time.monotonic() > deadline:
                    raise MilvusException(message="it has not built the index within an hour")
                time.sleep(0.5)

    def search(self, query: Vectors, k: int, only: Filter = EVERYTHING, up_to: int = 0) -> Hits:
        condition = _expression(only)
        with self._reached():
            (hits,) = self._client.search(
                self._name,
                [query.tolist()],
                filter=condition,
                limit=max(k, up_to),
                output_fields=_FIELDS,
                search_params={"params": {"ef": max(2 * k, up_to, _BREADTH)}},
                timeout=_PATIENCE,
            )
        scores = np.array([hit["distance"] for hit in hits], np.float32)
        return Hits(self._rows(hits), scores, self._count(condition))

    def frames(self, track_keys: Ids, most: int) -> Rows:
        condition = f"track_key in {track_keys.tolist()}"
        with self._reached():
            listed = self._client.query(self._name, condition, ["track_key"], timeout=_PATIENCE)
            found = sorted((row["track_key"], row["crop_id"]) for row in listed)
            keys, crop_ids = np.array(found, np.int64).reshape(-1, 2).T
            places = spread_over(
                keys.searchsorted(track_keys), keys.searchsorted(track_keys + 1), most
            )
            chosen = self._client.get(self._name, crop_ids[places].tolist(), _FIELDS, _PATIENCE)
        return self._rows(chosen)

    def _rows(self, found: Sequence[Mapping[str, Any]]) -> Rows:
        def column(name: str, kind: type[np.number]) -> NDArray[Any]:
            return np.array([row[name] for row in found], kind)

        times = column("time", np.float64)
        return Rows(
            column("crop_id", np.int64),
            column("vector", np.float16).reshape(-1, self._dimensions),
            column("camera_id", np.int64),
            np.where(times == _UNDATED, np.nan, times),
            column("track_key", np.int64),
        )

    @cached_property
    def _dimensions(self) -> int:
        with self._reached():
            fields = self._client.describe_collection(self._name, _PATIENCE)["fields"]
        return next(int(field["params"]["dim"]) for field in fields if field["name"] == "vector")

    def _count(self, condition: str) -> int:
        with self._reached():
            rows = self._client.query(self._name, condition, ["count(*)"], timeout=_PATIENCE)
        return int(rows[0]["count(*)"])


def _expression(only: Filter) -> str:
    """Only numbers go into it."""
    parts = []
    if only.camera_ids is not None:
        parts.append(f"camera_id in {[int(camera) for camera in only.camera_ids]}")
    if only.since is not None:
        parts.append(f"time >= {only.since:f}")
    if only.until is not None:
        parts.append(f"time <= {only.until:f} and time > {_UNDATED:f}")
    return " and ".join(parts)
