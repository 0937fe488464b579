"""Records that could not be written wait, and are written with no further request."""

import subprocess
import sys

import pytest
from sqlalchemy import Engine, event

from spred_reid.service import audit_writer
from spred_reid.service.access import audit
from support import noise, put, wait_for


@pytest.fixture
def disk():
    """While `disk["full"]` is true, SQLite itself refuses every write to the journal."""
    state = {"full": False}

    def refuse_writes(connection):
        if connection.engine.url.database.endswith("journal.db"):
            connection.connection.execute(f"PRAGMA query_only = {state['full']}")

    event.listen(Engine, "begin", refuse_writes)
    yield state
    event.remove(Engine, "begin", refuse_writes)


def viewed(installation):
    found = audit.list_records(installation, before=0, limit=9, actor=None, action="viewed")
    return [record.details["crop"] for record in reversed(found)]


def test_waiting_records_are_written_in_order_once_there_is_room(empty, disk):
    disk["full"] = True
    for crop_id in (1, 2, 3):
        empty.record("viewed", crop=crop_id)
    assert viewed(empty) == []
    disk["full"] = False
    assert wait_for(lambda: viewed(empty), 30) == [1, 2, 3]
    assert audit.verify(empty).intact


def test_a_server_writes_waiting_records_as_it_stops(empty, disk, connect, monkeypatch):
    monkeypatch.setattr(audit_writer, "RETRY_SECONDS", 3600)
    put(empty, {"a.png": noise(1)})
    client = connect(empty)
    disk["full"] = True
    assert client.get("/crops/1/image").is_success
    disk["full"] = False
    assert viewed(empty) == []
    client.__exit__(None, None, None)
    assert viewed(empty) == [1]


@pytest.mark.slow
def test_a_command_writes_waiting_records_as_it_exits(empty):
    script = """
import resource, sys
from spred_reid.service.installation import Installation
from spred_reid.service.settings import Settings
installation = Installation(Settings(home=sys.argv[1]))
room = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, room[1]))
installation.record("viewed", crop=7)
resource.setrlimit(resource.RLIMIT_FSIZE, room)
"""
    command = [sys.executable, "-c", script, empty.settings.home]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "not yet audited" in done.stdout + done.stderr
    assert viewed(empty) == [7]
