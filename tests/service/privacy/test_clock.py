"""A wrong clock, the server's or a camera's, must not expire crops or end holds."""

from datetime import UTC, datetime, timedelta

import pytest

from spred_reid.catalog import tables
from spred_reid.common import times
from spred_reid.common.errors import ConflictError
from spred_reid.service.access import api_keys
from spred_reid.service.operations import backup
from spred_reid.service.privacy import clock, legal_holds, retention
from support import column, delete_crop, noise, put, reopen, stored


@pytest.fixture
def set_clock(monkeypatch):
    """Give a function that sets the wall clock some days away from the true time."""

    def shift(days):
        class Shifted(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(tz) + timedelta(days=days)

        monkeypatch.setattr(times, "datetime", Shifted)

    return shift


@pytest.fixture
def set_uptime(monkeypatch, tmp_path):
    """Give a function that sets which boot the kernel reports, and how long ago it was."""

    def report(boot, days):
        for name, text in (("BOOT_ID", boot), ("UPTIME", f"{days * 86400} 0")):
            (tmp_path / name).write_text(text)
            monkeypatch.setattr(clock, name, tmp_path / name)

    return report


def stocked(installation):
    """Keep crops for 30 days, and store two. The second is held for 90."""
    installation = reopen(installation, retention_days=30)
    put(installation, {f"{n}.png": noise(n) for n in (1, 2)}, batch="b")
    legal_holds.hold(installation, [2], None, case="17", reason="theft", days=90)
    return installation


def test_a_jump_ahead_pauses_expiry_until_the_clock_returns(anywhere, set_clock):
    installation = stocked(anywhere)
    set_clock(100)
    for _restart in range(2):
        installation = reopen(installation, retention_days=30)
        assert retention.apply(installation) == 0
        (warning,) = retention.warnings(installation)
        assert "100 days ahead" in warning
        with pytest.raises(ConflictError, match="Hold 1"):
            delete_crop(installation, 2)
    set_clock(0)
    assert (retention.apply(installation), retention.warnings(installation)) == (0, [])
    assert [hold.crops for hold in legal_holds.list_holds(installation)] == [1]


def test_a_hold_outlasts_a_jump_with_retention_off(empty, set_clock):
    set_clock(100)
    assert retention.warnings(empty) == []
    set_clock(0)
    stocked(empty)
    set_clock(100)
    with pytest.raises(ConflictError, match="Hold 1"):
        delete_crop(empty, 2)
    assert len(retention.warnings(empty)) == 1


def test_a_hold_is_listed_and_kept_through_a_jump_and_ends_when_time_has_passed(
    anywhere, set_clock, set_uptime
):
    installation = stocked(anywhere)
    set_uptime("first", 1)
    retention.apply(installation)
    set_clock(100)
    legal_holds.hold(installation, [1], None, case="18", reason="fraud", days=1)
    assert [hold.case for hold in legal_holds.list_holds(installation)] == ["17", "18"]
    set_uptime("first", 101)
    assert [hold.case for hold in legal_holds.list_holds(installation)] == ["18"]
    assert delete_crop(installation, 2).crops == 1


def test_a_hold_made_while_the_clock_is_behind_lasts_its_time(empty, set_clock):
    installation = stocked(empty)
    set_clock(-100)
    made = legal_holds.hold(installation, [1], None, case="18", reason="fraud", days=10)
    set_clock(0)
    assert made.expires_at > datetime.now(UTC) + timedelta(days=9)
    with pytest.raises(ConflictError, match="Hold 2"):
        delete_crop(installation, 1)


def test_a_restore_during_a_jump_keeps_the_holds_and_expires_nothing(empty, set_clock, tmp_path):
    installation = stocked(empty)
    backup.backup(installation, tmp_path / "a.tar")
    put(installation, {"3.png": noise(3)}, batch="b")
    legal_holds.hold(installation, [1, 3], None, case="18", reason="fraud", days=10)
    set_clock(100)
    (warning,) = backup.restore(installation, tmp_path / "a.tar").warnings
    assert "Hold 2 covers 1 crops" in warning
    assert (len(legal_holds.list_holds(installation)), len(stored(installation))) == (2, 2)


def test_an_admin_confirms_the_clock_by_command(empty, set_clock, command):
    installation = stocked(empty)
    set_clock(40)
    refused = command(installation, "expire")
    assert "--confirm-clock" in str(refused.exception)
    assert len(stored(installation)) == 2
    done = command(installation, "expire", "--confirm-clock")
    assert "1 crops expired" in done.stdout
    assert retention.warnings(installation) == []


def test_status_warns_until_an_admin_confirms_by_route(empty, set_clock, connect):
    installation = stocked(empty)
    auditor = {"Authorization": f"Bearer {api_keys.create_key(empty, 'ada', 'auditor')}"}
    set_clock(-100)
    client = connect(installation)
    assert client.post("/clock/confirm", headers=auditor).status_code == 403
    assert "100 days behind" in str(client.get("/status").json()["warnings"])
    assert client.post("/clock/confirm").is_success
    assert "behind" not in str(client.get("/status").json()["warnings"])
    assert len(client.get("/audit", params={"action": "clock confirmed"}).json()) == 1


@pytest.mark.parametrize(
    ("boot", "uptime", "days", "paused"),
    [
        ("first", 41, 40, False),  # the uptime shows that the time really passed
        ("first", 1, 1, True),
        ("first", 41, 0, True),
        ("second", 0, 2.5, False),  # switched off for a weekend
        ("second", 41, 40, True),
        ("second", 0, -1, True),
    ],
)
def test_the_uptime_tells_a_long_wait_from_a_jump(
    empty, set_clock, set_uptime, boot, uptime, days, paused
):
    installation = stocked(empty)
    set_uptime("first", 1)
    retention.apply(installation)
    set_uptime(boot, uptime)
    set_clock(days)
    assert retention.apply(installation) == (days > 30 and not paused)
    assert bool(retention.warnings(installation)) == paused


@pytest.mark.parametrize("days", [-100, 100])
def test_a_crop_that_arrives_during_a_jump_is_dated_afterwards(anywhere, set_clock, days):
    installation = stocked(anywhere)
    retention.apply(installation)
    set_clock(days)
    put(installation, {"3.png": noise(3)}, batch="b")
    set_clock(0)
    assert retention.apply(installation) == 0
    (arrived,) = column(installation, tables.crops.c.created_at, tables.crops.c.id == 3)
    assert abs(arrived - datetime.now(UTC)) < timedelta(days=1)


@pytest.mark.parametrize("year", [2000, 2999])
def test_a_wild_cameras_crops_expire_by_their_arrival(anywhere, set_clock, year):
    installation = reopen(anywhere, retention_days=30)
    put(installation, {"1.png": noise(1)}, camera="gate", captured_at=f"{year}-01-01T00:00")
    assert retention.apply(installation) == 0
    (warning,) = retention.warnings(installation)
    assert "'gate'" in warning
    assert str(year) in warning
    assert retention.warnings(installation.used_by("ivy", ["north"])) == []
    set_clock(31)
    clock.confirm(installation)
    assert retention.apply(installation) == 1


def test_a_camera_whose_crops_expire_on_arrival_is_named(anywhere):
    installation = reopen(anywhere, retention_days=30)
    for n, (camera, days) in enumerate([("slow", 60), ("right", 0)]):
        captured = (datetime.now(UTC) - timedelta(days=days)).isoformat()
        put(installation, {f"{n}.png": noise(n)}, camera=camera, captured_at=captured)
    assert retention.apply(installation) == 1
    (warning,) = retention.warnings(installation)
    assert "'slow'" in warning
