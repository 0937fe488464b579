"""Images and release files."""

import uuid
from contextlib import suppress
from pathlib import Path

from obstore.store import LocalStore


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._store = LocalStore(folder, mkdir=True)

    def add(self, kind: str, data: bytes) -> str:
        """Store bytes under a key of their own, which a late deletion can never hit twice."""
        name = uuid.uuid4().hex
        key = f"{kind}/{name[:2]}/{name}"
        self._store.put(key, data)
        return key

    def get(self, key: str) -> bytes:
        """Raises FileNotFoundError when there is no such blob."""
        return bytes(self._store.get(key).bytes())

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError):
            self._store.delete(key)
