import contextlib
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spred_reid.common.errors import InvalidInputError
from spred_reid.common.times import parse_time

BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    "text",
    [
        "2027-02-13T13:05:00Z",
        "2027-02-13T08:05:00-05:00",
        "2027-02-13 14:05",
        "2027/02/13 14:05:00",
        "20270213T140500",
        "13.02.2027 14:05",
        "2/13/2027 2:05 PM",
        "13 Feb 2027 13:05 UTC",
        "2027-02-13 15:05 GMT+2",
        "1802523900",
        "1802523900000",
    ],
)
def test_spellings_of_one_moment(text):
    assert parse_time(text, BERLIN) == datetime(2027, 2, 13, 13, 5, tzinfo=UTC)


def test_a_leading_year_means_month_then_day():
    assert parse_time("2027-02-03", UTC) == datetime(2027, 2, 3, tzinfo=UTC)


@pytest.mark.parametrize(
    "text", ["03/02/2027 14:05", "14:05", "13 Feb", "2027-02-13 14:05 CST", "27-02-13", "46431.5"]
)
def test_a_time_that_needs_a_guess_is_refused(text):
    with pytest.raises(InvalidInputError, match="Write it like"):
        parse_time(text, BERLIN)


@given(st.text("0123456789-:/.TZ+ ", max_size=25))
def test_anything_else_is_a_time_or_a_clear_error(text):
    with contextlib.suppress(InvalidInputError):
        assert parse_time(text, BERLIN).tzinfo is UTC


@pytest.mark.parametrize("text", ["2027-10-31 02:30", "28.03.2027 02:30", "46053,58"])
def test_a_repeated_or_skipped_hour_and_a_count_of_days_are_not_guessed(text):
    with pytest.raises(InvalidInputError, match=r"clocks changed|count of days"):
        parse_time(text, ZoneInfo("Europe/Berlin"))


@pytest.mark.parametrize(
    ("text", "zone", "end"),
    [
        ("2027-01-31", "Europe/Berlin", "2027-01-31 22:59:59.999999"),
        ("20270131", "Europe/Berlin", "2027-01-31 22:59:59.999999"),
        ("31 Jan 2027", "Europe/Berlin", "2027-01-31 22:59:59.999999"),
        ("2027/01/31", "UTC", "2027-01-31 23:59:59.999999"),
        ("2027-03-28", "Europe/Berlin", "2027-03-28 21:59:59.999999"),  # a day of 23 hours
        ("2023-04-01", "America/Santiago", "2023-04-02 03:59:59.999999"),  # 23:59 comes twice
        ("2027-01-31T00:00", "UTC", "2027-01-31 00:00"),
        ("31 Jan 2027 12 AM", "UTC", "2027-01-31 00:00"),
        ("31 Jan 2027 2 PM", "UTC", "2027-01-31 14:00"),
    ],
)
def test_only_a_date_alone_runs_to_the_end_of_its_day(text, zone, end):
    assert parse_time(text, ZoneInfo(zone), end_of_day=True) == datetime.fromisoformat(f"{end}Z")


def test_a_day_that_has_no_midnight_begins_when_the_clocks_change():
    start = parse_time("2023-09-03", ZoneInfo("America/Santiago"))
    assert start == datetime(2023, 9, 3, 4, tzinfo=UTC)
