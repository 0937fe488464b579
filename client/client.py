"""A client that uploads, labels and searches crops over HTTP."""

import time
import uuid
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import httpx2

Picture = bytes | str | PathLike[str]
"""An encoded image, or the path of one."""
Json = dict[str, Any]

_PER_REQUEST = 200
_PAUSES = (1, 2, 4, 8)  # seconds, after each 429


class ServerError(Exception):
    """The server refused or failed. The message names the cause and the remedy."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Client:
    """Methods return the API's JSON. A network failure raises `httpx2.TransportError`."""

    def __init__(self, url: str, key: str, *, timeout: float = 120) -> None:
        headers = {"Authorization": f"Bearer {key}"}
        self._http = httpx2.Client(base_url=url, headers=headers, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def upload(
        self,
        pictures: Iterable[Picture | tuple[Picture, datetime]],
        *,
        camera: str,
        batch: str | None = None,
        site: str | None = None,
        track: str | None = None,
        use: Literal["both", "train", "search"] | None = None,
    ) -> Json:
        """Store any number of crops, each with its capture time if you like. Safe to repeat."""
        name, remaining = batch or f"upload-{uuid.uuid4().hex[:12]}", iter(pictures)
        fields = {"name": name, "camera": camera, "site": site, "track": track, "use": use}
        total: Json = {"accepted": 0, "duplicates": 0, "rejected": [], "crop_ids": []}
        while part := list(islice(remaining, _PER_REQUEST)):
            timed = [item if isinstance(item, tuple) else (item, None) for item in part]
            files = [("files", _file(picture)) for picture, _ in timed]
            times = [at.astimezone().isoformat() if at else "" for _, at in timed]
            answer = self.call(
                "POST", "/batches", files=files, data=_given(fields, captured_at=times)
            )
            total = {key: so_far + answer[key] for key, so_far in total.items()}
        return {"batch": name, **total}

    def label(self, identities: Mapping[int, str | None]) -> Json:
        """Say who each crop shows, by its id. None withdraws a label."""
        labels = [{"crop_id": crop_id, "identity": who} for crop_id, who in identities.items()]
        answer: Json = self.call("POST", "/labels", json={"labels": labels})
        return answer

    def query(self, *pictures: Picture, **fields: object) -> Json:
        """Search by pictures of one person. `fields` are those of POST /query, such as `k`."""
        files = [("image", _file(picture)) for picture in pictures]
        answer: Json = self.call("POST", "/query", files=files, data=_given(fields))
        return answer

    def route(self, *pictures: Picture, **fields: object) -> Json:
        """Follow a person from camera to camera. `fields` are those of POST /route."""
        files = [("image", _file(picture)) for picture in pictures]
        answer: Json = self.call("POST", "/route", files=files, data=_given(fields))
        return answer

    def call(self, method: str, path: str, **request: Any) -> Any:
        """Call any route and return its JSON, or else its bytes. A 429 is retried a few times."""
        response = self._http.request(method, path, **request)
        for pause in _PAUSES:
            if response.status_code == httpx2.codes.TOO_MANY_REQUESTS:
                time.sleep(pause)
                response = self._http.request(method, path, **request)
        is_json = response.headers.get("Content-Type", "").endswith("json")
        if not response.is_success:
            detail = response.json()["detail"] if is_json else response.reason_phrase
            raise ServerError(response.status_code, detail)
        return response.json() if is_json and response.content else response.content


def _file(picture: Picture) -> tuple[str, bytes]:
    if isinstance(picture, bytes):
        return uuid.uuid4().hex, picture
    return Path(picture).name, Path(picture).read_bytes()


def _given(fields: Mapping[str, object], **more: object) -> dict[str, object]:
    """Drop the fields that are None. A time with no zone is this machine's, not the server's."""
    return {
        name: value.astimezone().isoformat() if isinstance(value, datetime) else value
        for name, value in {**fields, **more}.items()
        if value is not None
    }
