from datetime import UTC, datetime, timedelta

import pytest

from spred_reid.app.scheduler import Scheduler
from spred_reid.catalog import tables, updates
from spred_reid.common import times
from spred_reid.common.errors import ConflictError
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.operations.status import status
from spred_reid.service.settings import Settings
from spred_reid.service.updates import requests, runner, schedule
from spred_reid.service.updates.options import Options
from support import backdate, noise, put, reopen, run_update, wait_for


def firings(settings, start, count):
    found = [start]
    for _ in range(count):
        found.append(schedule.next_due(settings, found[-1]))
    return found[1:]


@pytest.mark.parametrize(
    ("zone", "cron", "change"),
    [
        ("Europe/Berlin", "0 2 * * *", "2027-03-28"),
        ("Europe/Berlin", "30 2 * * *", "2027-10-31"),
        ("Europe/Berlin", "0 2 * * *", "2027-10-31"),
        ("America/New_York", "30 1 * * *", "2027-11-07"),
        ("America/Santiago", "0 0 * * *", "2027-09-05"),
        ("America/Havana", "0 0 * * *", "2027-11-07"),
    ],
)
def test_one_run_per_date_across_daylight_saving(zone, cron, change):
    settings = Settings(timezone=zone, schedule=cron)
    day = datetime.fromisoformat(f"{change}T12:00Z")
    runs = firings(settings, day - timedelta(days=3), 5)
    assert [time.date() for time in runs] == [day.date() + timedelta(n) for n in range(-2, 3)]
    for time in runs:  # workers that wake at different moments agree on which run this is
        wakings = (time.astimezone(UTC) + timedelta(seconds=late) for late in (0.01, 5, 5000))
        slots = {schedule.last_due(settings, waking).timestamp() for waking in wakings}
        assert slots == {time.timestamp()}


def test_weekday_zero_is_sunday():
    (time,) = firings(Settings(schedule="0 2 * * 0"), datetime(2027, 1, 1, tzinfo=UTC), 1)
    assert f"{time:%A}" == "Sunday"


def test_the_job_is_on_by_default_at_two_in_the_named_zone():
    due = schedule.next_due(Settings(timezone="Asia/Tokyo"), datetime(2027, 1, 1, tzinfo=UTC))
    assert due.isoformat() == "2027-01-02T02:00:00+09:00"


def test_a_scheduled_time_runs_once_even_after_that_run_has_ended(empty):
    due = datetime(2027, 1, 1, 2, tzinfo=UTC)
    runner.run(empty, requests.enqueue(empty, Options(), due))
    with pytest.raises(ConflictError, match="already started"):
        requests.enqueue(empty, Options(), due)


class Clock:
    """The time as the product and its libraries see it, which a test can move."""

    def __init__(self, monkeypatch):
        self.offset = timedelta()
        clock = self

        class Shifted(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(tz) + clock.offset

        monkeypatch.setattr(times, "datetime", Shifted)
        monkeypatch.setattr("apscheduler.schedulers.base.datetime", Shifted)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def nightly(empty):
    """An installation whose update was due twelve hours ago. Its updates wait for a worker."""
    due = times.now() - timedelta(hours=12)
    return reopen(empty, schedule=f"{due.minute} {due.hour} * * *", use_worker=True)


def in_use_for_days(installation):
    put(installation, {"a.png": noise(1)})
    backdate(installation, tables.batches)


def finish_waiting(installation):
    """Do a worker's job, and return the time that the update was scheduled for."""
    with installation.database.write() as connection:
        update_id = updates.claim(connection)
    return update_id and runner.run(installation, update_id).scheduled_for


def test_a_server_that_starts_late_catches_up(nightly, connect):
    in_use_for_days(nightly)
    client = connect(nightly)
    (started,) = wait_for(lambda: client.get("/updates").json(), 20)
    due = schedule.last_due(nightly.settings, times.now())
    assert datetime.fromisoformat(started["scheduled_for"]) == due


def test_status_warns_until_the_overdue_update_starts(nightly):
    in_use_for_days(nightly)
    (warning,) = status(LiveGallery(nightly), nightly).warnings
    assert "has not started" in warning
    assert schedule.warnings(nightly.used_by("guard", ["north"])) == []
    schedule.Nightly(nightly).tick()
    assert schedule.warnings(nightly) == []


def test_a_new_installation_waits_for_its_first_night_and_runs_once(nightly, clock):
    servers = [schedule.Nightly(nightly) for _ in range(2)]
    promised = schedule.next_due(nightly.settings, times.now())
    servers[0].tick()
    assert (finish_waiting(nightly), schedule.warnings(nightly)) == (None, [])
    clock.offset = timedelta(days=1)
    for server, expected in zip(servers, [promised, None], strict=True):
        server.tick()
        assert finish_waiting(nightly) == expected


def test_a_night_is_not_lost_to_an_update_that_was_waiting(nightly):
    in_use_for_days(nightly)
    server = schedule.Nightly(nightly)
    requests.start(nightly, Options())
    server.tick()
    assert finish_waiting(nightly) is None
    server.tick()
    assert finish_waiting(nightly) == schedule.last_due(nightly.settings, times.now())


@pytest.mark.parametrize("jump", [30, 1, -10_000])
def test_every_promised_run_happens_after_the_clock_was_wrong(nightly, clock, jump):
    server = schedule.Nightly(nightly)
    for days in (jump, 0):
        clock.offset = timedelta(days=days)
        server.tick()
        finish_waiting(nightly)
    for _ in range(31):
        promised = schedule.next_due(nightly.settings, times.now())
        clock.offset += timedelta(days=1)
        server.tick()
        assert finish_waiting(nightly) == promised


def test_an_update_that_died_while_the_clock_was_ahead_does_not_block_the_next(empty, clock):
    clock.offset = timedelta(days=30)
    dead = requests.enqueue(empty, Options())
    clock.offset = timedelta()
    assert requests.show(empty, dead).state == "failed"
    assert run_update(empty).outcome == "skipped"


@pytest.fixture
def scheduler():
    scheduler = Scheduler()
    yield scheduler
    scheduler.shutdown()


@pytest.mark.parametrize("days", [30, 10_000, -10_000])
def test_a_job_goes_on_through_failures_and_a_clock_that_jumps_and_returns(scheduler, clock, days):
    runs = []

    def job():
        runs.append(clock.offset)
        raise OSError

    scheduler.every(0.01, job)
    scheduler.start()
    for offset in (0, days, 0):
        clock.offset = timedelta(days=offset)
        runs.clear()
        wait_for(lambda: runs.count(clock.offset) > 2, 20)


def test_a_job_runs_at_once_and_then_waits_its_turn(scheduler):
    seldom, often = [], []
    scheduler.every(600, lambda: seldom.append(True))
    scheduler.every(0.01, lambda: often.append(True))
    scheduler.start()
    wait_for(lambda: seldom and len(often) > 5, 20)
    assert len(seldom) == 1
