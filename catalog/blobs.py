"""Images and release files, in a folder or in an S3 store."""

import os
import re
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from spred_reid.common.errors import StoreUnavailableError

KEY = re.compile(r"(crops|releases)/[0-9a-f]{2}/[0-9a-f]{32}")
_REQUESTS_AT_ONCE = 16


class Blobs:
    def __init__(self, place: Path | str) -> None:
        """The place is a folder, or an s3:// URL that the AWS_* variables give access to."""
        self.place, self._remote = place, isinstance(place, str)
        self._store: LocalStore | S3Store
        with self._reached():
            if isinstance(place, str):
                # `timeout` covers a whole body, so it is long, and `read_timeout` catches a stall.
                # Retries are bounded by count, since a time limit also forbids resuming a download.
                # Given as `client_options`, they would displace those of the AWS_* variables.
                os.environ.setdefault("AWS_TIMEOUT", "1h")
                os.environ.setdefault("AWS_READ_TIMEOUT", "30s")
                self._store = S3Store.from_url(
                    place,
                    retry_config={"max_retries": 4, "retry_timeout": timedelta(hours=1)},
                )
            else:
                self._store = LocalStore(place, mkdir=True)

    def add(self, kind: str, data: bytes) -> str:
        """Store bytes under a key of their own, which a late deletion can never hit twice."""
        key = self.new_key(kind)
        self.put(key, data)
        return key

    @staticmethod
    def new_key(kind: str) -> str:
        name = uuid.uuid4().hex
        return f"{kind}/{name[:2]}/{name}"

    def put(self, key: str, data: bytes) -> None:
        """Store a blob, which survives a power cut once this returns."""
        with self._reached():
            if isinstance(self.place, str):
                self._store.put(key, data)
                return
            # obstore would not sync it, and a kill would leave a draft that it never lists.
            (self.place / key).parent.mkdir(parents=True, exist_ok=True)
            (self.place / key).write_bytes(data)
            for part in (Path(key), *Path(key).parents):
                sync(self.place / part)

    def put_note(self, name: str, data: bytes) -> None:
        """Replace a small file in one step, without waiting for the disk. It is never listed."""
        with self._reached():
            self._store.put(name, data)

    def get(self, key: str) -> bytes | None:
        """Return None when the store is there and has no such blob."""
        with self._reached(), self._may_be_absent(key):
            return bytes(self._store.get(key).bytes())
        return None

    def get_parts(self, key: str, spans: Collection[tuple[int, int]]) -> list[bytes]:
        """Return the bytes at each (start, size) of a blob, as far as they are there."""
        starts, sizes = zip(*spans, strict=True)
        with suppress(BaseError, OSError):  # If it is not just gone or cut short, `get` fails too.
            # obstore joins nearby ranges into one request, and panics if the answer lacks one.
            if not (self._remote and starts[1:]) or max(starts) < self._store.head(key)["size"]:
                return list(map(bytes, self._store.get_ranges(key, starts=starts, lengths=sizes)))
        whole = self.get(key) or b""
        return [whole[start : start + size] for start, size in spans]

    def delete(self, key: str) -> None:
        with self._reached(), self._may_be_absent(key):
            self._store.delete(key)

    def listing(self) -> Iterator[str]:
        with self._reached():
            for page in self._store.list(chunk_size=1000):
                yield from filter(KEY.fullmatch, (found["path"] for found in page))

    def each[T, R](self, call: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Make many calls that use this store, several at once if it is across a network."""
        if not self._remote:
            return list(map(call, items))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
            return list(pool.map(call, items))

    @contextmanager
    def _may_be_absent(self, key: str) -> Iterator[None]:
        """A missing bucket raises the same error as a missing blob, but it cannot be listed."""
        try:
            yield
        except FileNotFoundError:
            if isinstance(self.place, str):
                self._store.list_with_delimiter(key)
            else:
                self.place.stat()

    @contextmanager
    def _reached(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            remedy = (
                "Check that the bucket exists, SPRED_BLOB_URL, and the AWS_* variables."
                if self._remote
                else "Check the disk's free space and the folder's permissions."
            )
            cause = str(error).partition("\n")[0]
            raise StoreUnavailableError(
                f"The store at {self.place} failed: {cause}. {remedy}"
            ) from error


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
