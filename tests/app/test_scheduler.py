from datetime import UTC, datetime, timedelta

import pytest

from spred_reid.app.scheduler import Nightly
from spred_reid.common.errors import ConflictError
from spred_reid.service.settings import Settings
from spred_reid.service.updates import requests, runner, schedule
from spred_reid.service.updates.options import Options


def firings(settings, start, count):
    """Drive the trigger as the scheduler does, on a fake clock."""
    trigger, times = Nightly(settings), [None]
    for _ in range(count):
        times.append(trigger.get_next_fire_time(times[-1], times[-1] or start))
    return times[1:]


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
    times = firings(settings, day - timedelta(days=3), 5)
    assert [time.date() for time in times] == [day.date() + timedelta(n) for n in range(-2, 3)]
    for time in times:  # workers that wake at different moments agree on which run this is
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
