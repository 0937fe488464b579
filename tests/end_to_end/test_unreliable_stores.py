"""Stores that are slow, cut off, absent or crowded, each played by a server on loopback."""

import builtins
import io
import os
import socket
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from spred_reid.catalog.blobs import Blobs
from spred_reid.common.errors import StoreUnavailableError
from spred_reid.service.settings import Settings
from support import open_installation

KEY, DATA = Blobs.new_key("releases"), bytes(range(256)) * 160


@pytest.fixture
def s3(monkeypatch):
    """Give a store whose every GET is answered by a function of the request."""
    with ExitStack() as stack:

        def start(answer):
            handler = type("Handler", (BaseHTTPRequestHandler,), {"do_GET": answer})
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            threading.Thread(target=server.serve_forever).start()
            stack.callback(server.shutdown)
            monkeypatch.setenv("AWS_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
            for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
                monkeypatch.setenv(name, "test")
            return Blobs("s3://bucket/spred")

        yield start


def begin(request, status, length, **headers):
    request.send_response(status)
    for name, value in {"Content_Length": length, "ETag": '"1"', **headers}.items():
        request.send_header(name.replace("_", "-"), str(value))
    request.end_headers()


def reply(request, status, body):
    begin(request, status, len(body))
    request.wfile.write(body)


def test_a_download_of_over_thirty_seconds_is_resumed_when_it_is_cut(s3):
    def answer(request):
        if wanted := request.headers["Range"]:
            start = int(wanted.removeprefix("bytes=").partition("-")[0])
            span = f"bytes {start}-{len(DATA) - 1}/{len(DATA)}"
            begin(request, 206, len(DATA) - start, Content_Range=span)
            request.wfile.write(DATA[start:])
            return
        begin(request, 200, len(DATA))
        for second in range(31):
            request.wfile.write(DATA[1000 * second : 1000 * (second + 1)])
            time.sleep(1)

    assert s3(answer).get(KEY) == DATA


def test_a_missing_bucket_is_no_missing_blob(s3):
    blobs = s3(lambda request: reply(request, 404, b"<Error><Code>NoSuchBucket</Code></Error>"))
    with pytest.raises(StoreUnavailableError, match="bucket exists"):
        blobs.get(KEY)
    with pytest.raises(StoreUnavailableError, match="bucket exists"):
        blobs.get_parts(KEY, [(0, 10)])


def test_a_missing_blob_in_a_bucket_that_is_there_is_only_missing(s3):
    def answer(request):
        if "list-type" in request.path:
            reply(request, 200, b"<ListBucketResult></ListBucketResult>")
        else:
            reply(request, 404, b"<Error><Code>NoSuchKey</Code></Error>")

    assert s3(answer).get(KEY) is None


def test_a_missing_folder_is_no_missing_blob(tmp_path):
    blobs = Blobs(tmp_path / "blobs")
    assert blobs.get(KEY) is None
    (tmp_path / "blobs").rmdir()
    with pytest.raises(StoreUnavailableError):
        blobs.get(KEY)


def test_a_database_that_never_answers_is_given_up(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"postgresql://me@127.0.0.1:{mute.getsockname()[1]}/spred"
        with pytest.raises(StoreUnavailableError, match="timeout"):
            open_installation(tmp_path, database_url=url)


def test_a_process_keeps_to_its_share_of_the_databases_connections(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("spred_reid.catalog.database._POOL_SECONDS", 0.1)
    database = open_installation(tmp_path, **cluster).database
    with ExitStack() as held:
        for _ in range(20):
            held.enter_context(database.read())
        with pytest.raises(StoreUnavailableError, match="is in use"):
            database.read()
    assert database.head().change >= 0


def test_a_containers_cpu_quota_limits_the_cores(monkeypatch):
    quota, real_open, exists = "/sys/fs/cgroup/cpu.max", open, os.path.exists

    def open_or_quota(path, *arguments, **options):
        if path == quota:
            return io.StringIO("100000 100000\n")
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(builtins, "open", open_or_quota)
    assert Settings().usable_cores == 1
