"""Each site's profile, verdict, routes and map, through the API and the real stores."""

import pytest

from spred_reid.catalog import tables
from spred_reid.service.access import api_keys
from spred_reid.service.gallery import profiling
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.gallery.query import Query
from spred_reid.service.gallery.route import trace
from spred_reid.service.gallery.search import search
from spred_reid.service.privacy import erasure, targets
from spred_reid.service.releases import reports
from support import backdate, column, delete_crop, noise, put
from walks import PLAZA, crop_id


def test_each_site_is_calibrated_by_what_it_has_and_by_nothing_else(plaza):
    (stray,) = put(plaza, {"a.png": noise(10**6)}, site="annexe").crop_ids
    profiling.catch_up(plaza)
    live, start = LiveGallery(plaza), crop_id(plaza, "5/1/0.png")
    assert reports.show(plaza, 1).calibrated_sites == {"default": "labels", "plaza": "times"}

    found = search(live, Query(crop_ids=[start], k=8), plaza)
    assert (found.verdict, found.standing > found.threshold.score) == ("match", True)
    assert {match.file.split("/")[0] for match in found.matches} == {"5"}
    for match in found.matches:
        elsewhere = match.camera != "gate-1"
        assert (match.likely, "track" in match.basis) == (elsewhere, True)
        assert "time" in match.basis or not elsewhere

    unknown = search(live, Query(crop_ids=[stray], sites=["annexe"]), plaza)
    assert (unknown.verdict, unknown.threshold) == ("uncalibrated", None)
    assert "'annexe'" in unknown.reason


def test_a_crops_own_track_is_no_match_once_the_rest_of_its_person_is_erased(plaza):
    live, query = LiveGallery(plaza), Query(crop_ids=[crop_id(plaza, "5/1/0.png")], k=1000)
    assert search(live, query, plaza).verdict == "match"
    others = [crop_id(plaza, f"5/{camera}/{frame}.png") for camera in (2, 3, 4) for frame in (0, 1)]
    erasure.erase(plaza, targets.Target(crop_ids=others))
    after = search(live, query, plaza)
    assert after.verdict == "no_match"
    assert not {match.crop_id for match in after.matches}.intersection(others)
    assert [stop.camera for stop in trace(live, query, plaza).sightings] == ["gate-1"]


def test_a_site_is_fitted_again_only_when_it_has_changed_or_aged(plaza):
    def refitted():
        before = column(plaza, tables.profiles.c.id)
        profiling.catch_up(plaza)
        return len(set(column(plaza, tables.profiles.c.id)).difference(before))

    put(plaza, {"a.png": noise(10**6)})
    delete_crop(plaza, 1)
    assert refitted() == 0
    put(plaza, {f"{n}.png": noise(10**6 + n) for n in range(1, 50)})
    assert (refitted(), refitted()) == (1, 0)
    backdate(plaza, tables.profiles, days=1, site_id=1)
    assert refitted() == 1


def test_a_site_whose_crops_are_all_erased_keeps_no_profile(plaza):
    erasure.erase(plaza, targets.Target(batch="plaza"))
    profiling.catch_up(plaza)
    assert column(plaza, tables.profiles.c.arrays, tables.profiles.c.site_id == 2) == [None]


def test_a_route_is_in_true_order_is_refined_and_is_audited(plaza, connect):
    client, start = connect(plaza), crop_id(plaza, "5/1/0.png")

    def route(**fields):
        return client.post("/route", data={"crop_id": start} | fields)

    found = route(case="c-1").json()
    stops = {stop["camera"]: stop for stop in found["sightings"]}
    assert [name for name in stops if name != "gate-4"] == ["gate-1", "gate-2", "gate-3"]
    assert [stop["confirmed"] for stop in stops.values()] == [True, False, False, False]
    assert (found["verdict"], len(stops["gate-2"]["crop_ids"])) == ("match", 2)
    # The last camera's clock is 50 minutes ahead, which the gaps must not show.
    first, *gaps = (stop["gap"] for stop in stops.values())
    walked = PLAZA.times.starts[22] - PLAZA.times.starts[20]
    assert (first, sum(gaps) + 3) == (None, pytest.approx(walked, abs=0.2))
    assert stops["gate-4"]["clock_offset"] == pytest.approx(3000, 0.1)
    (record,) = client.get("/audit", params={"action": "searched"}).json()
    assert (record["details"]["case"], len(record["details"]["crops"])) == ("c-1", 8)

    without = route(wrong_crop_id=stops["gate-3"]["crop_id"]).json()["sightings"]
    assert "gate-3" not in [stop["camera"] for stop in without]
    assert [stop["camera"] for stop in route(camera="gate-2").json()["sightings"]] == ["gate-2"]
    assert "both right and wrong" in route(wrong_crop_id=start).json()["detail"]
    assert (route(wrong_crop_id=10**9).status_code, route(k=5).status_code) == (404, 422)


def test_a_key_for_one_site_learns_nothing_of_another(plaza, connect, person):
    client, theirs = connect(plaza), crop_id(plaza, "5/1/0.png")
    (walks,) = [found for found in client.get("/cameras/maps").json() if found["site"] == "plaza"]
    assert walks["clock_offsets"] == {"gate-4": pytest.approx(3000, 0.1)}
    first = next(way for way in walks["ways"] if (way["start"], way["end"]) == ("gate-1", "gate-2"))
    usual = (PLAZA.times.starts[1::4] - PLAZA.times.starts[::4]).mean()
    assert first["seconds"] == pytest.approx(usual, abs=3)

    key = api_keys.create_key(plaza, "ivy", "investigator", sites=["default"])
    client.headers["Authorization"] = f"Bearer {key}"
    assert "plaza" not in client.get("/cameras/maps").text
    for fields in ({"crop_id": theirs}, {"wrong_crop_id": theirs}, {"seen_camera": "gate-1"}):
        assert client.post("/route", files={"image": person}, data=fields).status_code == 404
    for path, fields in {"/route": {"min_confidence": 1e-9}, "/query": {"k": 1000}}.items():
        assert "plaza" not in client.post(path, files={"image": person}, data=fields).text
