"""Slow callers and large pictures cannot wear a real server down."""

import asyncio
import itertools
import re
import resource
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2
import uvicorn
from PIL import Image
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from spred_reid.app import connections
from spred_reid.service.access import api_keys
from support import COMMAND, encode, free_port, running, stored, wait_for

PATIENCE = 120  # seconds, which only keeps a failure from hanging
FORM = "Content-Type: multipart/form-data; boundary=x\r\nContent-Length: 100000\r\n\r\n--x\r\n"


@contextmanager
def server_of(installation):
    """Give a server's process, an admin's client, and a function that sends it raw text."""
    key, port = api_keys.create_key(installation, "admin", "admin"), free_port()
    settings = {"SPRED_HOME": str(installation.settings.home), "SPRED_SCHEDULE": "off"}
    with running([*COMMAND, "serve"], port, **settings) as (server, client), ExitStack() as opened:
        client.headers["Authorization"] = f"Bearer {key}"

        def send(text):
            caller = opened.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE))
            caller.sendall(text.replace("KEY", key).encode())
            return caller

        yield server, client, send


def until_closed(caller):
    """Return all that the server says before it closes the connection."""
    said = b""
    with suppress(ConnectionResetError):
        while part := caller.recv(2**16):
            said += part
    return said


def test_half_sent_requests_are_dropped_and_hold_up_neither_probes_nor_a_stop(empty):
    upload = "POST /batches HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer KEY\r\n"
    halves = ["", "GET /crops HTTP/1.1\r\nHo", f"POST /ui/sign-in HTTP/1.1\r\nHost: x\r\n{FORM}"]
    with server_of(empty) as (server, client, send):
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (256, 256))
        stalled = send(f"{upload}Expect: 100-continue\r\n{FORM}")
        assert b" 100 " in stalled.recv(100)
        strangers = [send(halves[n % 3]) for n in range(300)]
        probe = send("GET /readyz HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n")
        assert b" 200 " in until_closed(probe)
        assert [b" 408 " in until_closed(caller) for caller in strangers][-3:] == [0, 1, 1]
        assert b"Send it again" in until_closed(stalled)
        assert client.get("/readyz").is_success

        stalled = send(f"{upload}Expect: 100-continue\r\n{FORM}")
        assert b" 100 " in stalled.recv(100)
        server.terminate()
        assert b"server is stopping" in until_closed(stalled)
        assert server.wait(PATIENCE) in {0, -signal.SIGTERM}
    assert stored(empty) == []


def test_a_slow_upload_is_awaited_and_a_caller_who_never_reads_is_dropped(monkeypatch):
    monkeypatch.setattr(connections, "TICK", 0.01)
    dropped = threading.Event()

    async def app(scope, receive, send):
        request = Request(scope, receive)
        await asyncio.sleep(0.5)  # far longer than a caller may keep the server waiting
        if scope["method"] == "POST":
            return await Response(str(len(await request.body())))(scope, receive, send)
        await StreamingResponse(itertools.repeat(bytes(2**20)))(scope, receive, send)
        return dropped.set()

    def trickle():
        for _ in range(100):
            time.sleep(0.01)
            yield bytes(20_000)

    options = {"http": connections.ImpatientProtocol, "lifespan": "off", "log_config": None}
    server = uvicorn.Server(uvicorn.Config(app, port=(port := free_port()), **options))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(server.run)
        try:
            wait_for(lambda: server.started)
            answer = httpx2.post(f"http://127.0.0.1:{port}", content=trickle(), trust_env=False)
            assert answer.text == "2000000"
            with socket.create_connection(("127.0.0.1", port)) as caller:
                caller.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
                assert dropped.wait(PATIENCE)
        finally:
            server.should_exit = True


def test_large_pictures_sent_together_take_the_memory_of_one(trained):
    pixels = 5100 * 5100
    picture = Image.new("LA", (5100, 5100), (90, 200))
    png, tiff = encode(picture, compress_level=1), encode(picture, "TIFF", compression="tiff_lzw")
    with server_of(trained) as (server, client, _), ThreadPoolExecutor(9) as pool:

        def peak():
            status = Path(f"/proc/{server.pid}/status").read_text()
            return 1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1])

        def upload(data):
            return client.post("/batches", files={"files": data}, data={"use": "train"})

        before = peak()
        (crop_id,) = upload(tiff).json()["crop_ids"]
        calls = [
            lambda: upload(png),
            lambda: client.post("/query", files={"image": png}),
            lambda: client.get(f"/crops/{crop_id}/image?viewable=true"),
        ]
        assert all(answer.is_success for answer in pool.map(lambda call: call(), calls * 3))
        # One picture is held twice, as read and as RGB, at four bytes a pixel.
        assert peak() - before < 2 * (8 * pixels)
