"""Nights on which cameras only upload: no labels, no answers and no admin."""

from contextlib import contextmanager
from datetime import datetime, timedelta

from spred_reid.app.demo.dataset import write_dataset
from spred_reid.catalog import tables
from spred_reid.service.access import api_keys
from support import COMMAND, backdate, free_port, rows_of, running, upload, wait_for

COLUMNS = "file", "camera", "captured_at", "track"


def test_good_nights_go_live_by_themselves_and_a_damaged_one_does_not(empty, tmp_path):
    key = api_keys.create_key(empty, "watcher", "admin")

    @contextmanager
    def server(**settings):
        usual = {"HOME": empty.settings.home, "BACKBONE": "tiny", "SCHEDULE": "*/3 * * * * *"}
        environment = {f"SPRED_{name}": str(value) for name, value in (usual | settings).items()}
        with running([*COMMAND, "serve"], free_port(), **environment) as (_, client):
            client.headers["Authorization"] = f"Bearer {key}"
            yield client

    def night(client, number, hall_clock=timedelta()):
        folder = tmp_path / str(number)
        write_dataset(
            folder, people=150, test_people=1, seed=number, sightings=4, tracked=True, day=number
        )
        rows = rows_of(folder / "train.csv")
        for row in (row for row in rows if row["camera"] == "hall"):
            row["captured_at"] = datetime.fromisoformat(row["captured_at"]) + hall_clock
        upload(client, folder, rows, COLUMNS, name=f"night-{number}", use="train")
        (release,) = wait_for(lambda: client.get("/releases").json()[number - 1 :], pause=0.5)
        update = f"/updates/{release['update_id']}"
        wait_for(lambda: client.get(update).json()["finished_at"])
        return client.get(update).json()

    with server(ITERATIONS=100) as client:
        assert night(client, 1)["outcome"] == "promoted"

    with server(ITERATIONS=10, LEARNING_RATE=1) as client:
        damaged = night(client, 2)
        assert damaged["outcome"] == "rejected"
        assert "the live release serves on" in damaged["summary"]
        assert client.get("/status").json()["warnings"] == []
        backdate(empty, tables.releases, days=9, id=1)
        (warning,) = client.get("/status").json()["warnings"]
        assert "Release 1 is 9 days old" in warning

    # The minimum keeps the scheduler from trying the second night again before the third has come.
    with server(ITERATIONS=100, MIN_PENDING_CROPS=600) as client:
        third = night(client, 3, hall_clock=timedelta(hours=1))
        assert third["outcome"] == "promoted", third
        assert "against release 1 on the travel times of 180 tracks" in third["summary"]
        assert next(gate for gate in third["gates"] if gate["name"] == "improves")["reserve"] == 180

        status, metrics = client.get("/status").json(), client.get("/metrics").text
        assert status["release"] == 3
        assert 0 <= status["release_age_seconds"] < 86400
        (warning,) = status["warnings"]
        assert "'hall' at 'default' has a clock that jumped forward by 60 minutes" in warning
        assert sum(camera["crops"] for camera in status["cameras"]) == 2250
        for name in ("crops", "last_crop_timestamp_seconds", "drift"):
            assert f'spred_camera_{name}{{camera="hall",site="default"}}' in metrics
