"""Requests that no sound client would send, against a real server with 2 GB of memory."""

import os
import resource
import socket
import struct
import subprocess
import sys
import zlib
from pathlib import Path

from samples import tarred, zipped
from spred_reid.service.access import api_keys
from support import COMMAND, free_port, noise, running, serving

EXAMPLES = os.environ.get("API_EXAMPLES", "8")
CHECKS = (
    "not_a_server_error,status_code_conformance,"
    "content_type_conformance,response_schema_conformance"
)


def test_schemathesis_finds_no_fault(trained, tmp_path):
    # With a worker expected and none running, no update that it asks for is really trained.
    with serving(trained, SPRED_USE_WORKER="true", SPRED_RATE_LIMIT="1000000") as (url, key):
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json"]
        command += ["--header", f"Authorization: Bearer {key}", "--checks", CHECKS, "--seed", "0"]
        command += ["--max-examples", EXAMPLES, "--phases", "coverage,fuzzing", "--no-shrink"]
        command += ["--exclude-path", "/updates/estimate", "--suppress-health-check", "all"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_bombs_and_oversized_uploads_are_refused_and_the_server_lives(trained, person):
    header = b"IHDR" + struct.pack(">IIBBBBB", 40_000, 40_000, 8, 2, 0, 0, 0)
    picture = noise(1)[:12] + header + struct.pack(">I", zlib.crc32(header)) + noise(1)[33:]
    zeros = {"a.png": bytes(2**28)}
    bombs = {"a.png": picture, "a.zip": zipped(zeros), "a.tgz": tarred(zeros, "gz")}
    key, port = api_keys.create_key(trained, "admin", "admin"), free_port()
    settings = {"SPRED_HOME": str(trained.settings.home), "SPRED_SCHEDULE": "off"}
    with running([*COMMAND, "serve"], port, **settings) as (server, client):
        resource.prlimit(server.pid, resource.RLIMIT_DATA, (2 * 10**9,) * 2)
        client.headers["Authorization"] = f"Bearer {key}"
        for bomb in bombs.items():
            answer = client.post("/batches", files={"files": bomb})
            assert (answer.status_code, "over" in answer.json()["detail"]) == (422, True)
        assert client.post("/query", files={"image": picture}).status_code == 422
        assert client.post("/labels", files={"file": ("a.xlsx", bombs["a.zip"])}).status_code == 422
        for path, kind in {
            "batches": "multipart/form-data; boundary=x",
            "export": "application/json",
        }.items():
            size = 10**10 if path == "batches" else 10**8
            with socket.create_connection(("127.0.0.1", port)) as caller:  # which sends no body
                fields = (
                    f"Authorization: Bearer {key}\r\nContent-Type: {kind}\r\nContent-Length: {size}"
                )
                caller.sendall(f"POST /{path} HTTP/1.1\r\nHost: x\r\n{fields}\r\n\r\n".encode())
                assert b" 413 " in caller.recv(100)
        assert client.post("/query", files={"image": person}).is_success
