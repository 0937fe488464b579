"""Estimating, limiting, cancelling and resuming an update."""

import hashlib
import os
import signal
import subprocess
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
import torch

from spred_reid.common.errors import CancelledError, ConflictError, InvalidInputError, ReidError
from spred_reid.service import deadline
from spred_reid.service.labels import labelling
from spred_reid.service.releases import reports
from spred_reid.service.updates import estimate, requests, resume, runner
from spred_reid.service.updates.building import trainer_process
from spred_reid.service.updates.inputs import selection
from spred_reid.service.updates.options import Options
from spred_reid.trainer.engine.plan import Plan
from spred_reid.trainer.pseudo_labels.constraints import Constraints
from support import ask, noise, put, put_night, run_update, wait_for


def kill_in_round_three(installation, **options):
    def note(text):
        if text.startswith("Round 3"):
            children = ["pgrep", "-P", str(os.getpid()), "-f", "spred_reid.trainer"]
            os.kill(int(subprocess.check_output(children)), signal.SIGKILL)

    with pytest.raises(ReidError, match="again to resume"):
        runner.run(installation, requests.enqueue(installation, Options(**options)), note=note)


def weights(installation, release_id):
    return hashlib.sha256(reports.checkpoint(installation, release_id)).hexdigest()


def test_a_killed_update_resumes_to_the_same_weights_though_crops_have_come(empty, street, trained):
    put_night(empty, street, "street")
    kill_in_round_three(empty, iterations=40)
    put(empty, {"late.png": noise(0)})
    settings = Options(iterations=40).over(empty.settings)
    assert len(resume.interrupted(empty, settings).examples) == 1200

    result = run_update(empty, iterations=40)

    assert "Resuming after round" in result.log
    assert weights(empty, result.release) == weights(trained, 1)
    assert list(empty.scratch.iterdir()) == []
    assert estimate.estimate(empty, Options()).crops == 1


def test_a_killed_update_is_not_resumed_once_its_labels_have_changed(empty, street):
    put_night(empty, street, "street")
    kill_in_round_three(empty, iterations=40)
    labelling.add_labels(empty, {1: {"crop_id": 1, "identity": "another"}})
    assert resume.interrupted(empty, Options(iterations=40).over(empty.settings)) is None
    assert not empty.scratch.exists()


def test_cancelling_over_http_stops_training_and_publishes_nothing(
    trained, station, person, connect
):
    put_night(trained, station, "station")
    client, before = connect(trained), ask(trained, person)
    path = client.post("/updates", json={"iterations": 5000}).headers["Location"]
    wait_for(lambda: client.get(path).json()["task"] == "Learning")

    assert client.post(f"{path}/cancel").json()["cancelling"]

    wait_for(lambda: client.get(path).json()["state"] == "cancelled")
    assert list(trained.scratch.iterdir()) == []
    assert (len(reports.list_releases(trained)), ask(trained, person)) == (1, before)
    assert client.post(f"{path}/cancel").status_code == 409


def test_a_cancelled_update_that_was_waiting_never_starts(empty):
    with pytest.raises(ConflictError, match="No update is running"):
        requests.cancel(empty)
    waiting = requests.cancel(empty, requests.enqueue(empty, Options())).id
    with pytest.raises(CancelledError):
        runner.run(empty, waiting)
    assert requests.show(empty, waiting).state == "cancelled"


def test_a_dry_run_counts_and_changes_nothing(trained, station, connect):
    put_night(trained, station, "station")
    before = trained.database.head()
    whole = estimate.estimate(trained, Options())
    assert (whole.tracks, whole.reserved_tracks) == (960, 240)
    assert trained.database.head() == before  # asked before a server, whose chores write too
    found = connect(trained).post("/updates/estimate", json={"max_pending_crops": 900}).json()
    expected = {"tracks": 900, "left_pending": 60, "labelled_people": 200, "gallery_crops": 200}
    assert expected.items() <= found.items()
    assert found["seconds"] > 0
    assert "iterations" in found["plan"]


@pytest.mark.parametrize(("site", "expected"), [(None, False), ("station", True)])
def test_the_old_network_is_run_only_for_a_site_that_could_be_forgotten(trained, site, expected):
    put(trained, {"a.png": noise(1)}, batch="tuesday", site=site)
    job = trainer_process.describe(trained, selection.gather(trained, trained.settings))
    assert Plan(job, Constraints.of(job), torch.device("cpu")).distils == expected


def test_a_deadline_too_near_is_declined_with_the_time_needed(empty, street):
    put_night(empty, street, "street")
    result = run_update(empty, deadline="5s")
    assert (result.outcome, "even a short update needs" in result.reason) == ("skipped", True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("90m", "2027-03-27T23:30+00:00"),
        ("4.5H", "2027-03-28T02:30+00:00"),
        ("6:00", "2027-03-28T04:00+00:00"),  # the clocks go forward that night
        ("23:30", "2027-03-27T22:30+00:00"),
    ],
)
def test_a_deadline_is_a_length_or_the_next_such_time_of_day(text, expected):
    start = datetime(2027, 3, 27, 22, tzinfo=UTC)
    end = deadline.resolve(text, start, ZoneInfo("Europe/Berlin"))
    assert end == datetime.fromisoformat(expected)


@pytest.mark.parametrize("text", ["90", "25:00", "soon", "-1h"])
def test_an_unclear_deadline_is_refused_with_examples(text):
    with pytest.raises(InvalidInputError, match="such as 90m"):
        Options.checked(deadline=text)
