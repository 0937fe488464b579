import pytest

from spred_reid.catalog import tables
from spred_reid.common.errors import ConflictError
from spred_reid.service.access import audit
from spred_reid.service.crops import cameras
from spred_reid.service.crops.cameras import Change
from support import ask, backdate, noise, put, reopen


def test_a_renamed_camera_takes_both_names_and_knows_its_duplicates(anywhere):
    put(anywhere, {"a.png": noise(1)}, camera="cam-7")
    put(anywhere, {"b.png": noise(2)}, camera="cam-8")
    cameras.change(anywhere, 1, Change(name="Hall"))
    again = [
        put(anywhere, {"a.png": noise(1)}, camera=name).duplicates for name in ("CAM-7", "hall")
    ]
    assert again == [1, 1]
    assert {(c.name, c.crops) for c in cameras.list_cameras(anywhere)} == {
        ("Hall", 1),
        ("cam-8", 1),
    }
    with pytest.raises(ConflictError, match="Another camera"):
        cameras.change(anywhere, 2, Change(name="cam-7"))


def test_a_disabled_camera_is_turned_away_and_never_silent(anywhere):
    put(anywhere, {"a.png": noise(1)}, camera="gate")
    backdate(anywhere, tables.crops)
    assert [(c.silent, c.crops_last_day) for c in cameras.list_cameras(anywhere)] == [(True, 0)]
    cameras.change(anywhere, 1, Change(disabled=True))
    assert "disabled" in put(anywhere, {"b.png": noise(2)}, camera="gate").rejected[0].reason
    assert put(anywhere, {"b.png": noise(2)}, camera="gate", site="elsewhere").accepted == 1
    assert not any(camera.silent for camera in cameras.list_cameras(anywhere))


def test_a_no_match_names_the_silent_cameras_that_were_searched(trained):
    first, second, *_ = (camera.name for camera in cameras.list_cameras(trained))
    backdate(trained, tables.crops)
    put(trained, {"new.png": noise(1)}, camera=second)
    ranking = ask(reopen(trained, false_match_rate=1e-9), noise(2), cameras=[first, second])
    assert (ranking.verdict, [c.name for c in ranking.silent_cameras]) == ("no_match", [first])


def test_each_change_to_a_camera_is_recorded(empty):
    put(empty, {"a.png": noise(1)}, camera="cam-7")
    for wanted in (Change(name="Hall"), Change(name="Hall"), Change(name="Hall", disabled=True)):
        cameras.change(empty.used_by("kim"), 1, wanted)
    found = audit.list_records(empty, before=0, limit=9, actor="kim", action="camera changed")
    assert [record.details for record in reversed(found)] == [
        {"camera": 1, "name": "Hall", "was": "cam-7"},
        {"camera": 1, "disabled": True},
    ]
