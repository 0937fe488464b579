"""A verdict rests on crops that were really searched."""

import pytest

from spred_reid.common.errors import NotFoundError
from spred_reid.service.gallery import profiling
from spred_reid.service.gallery.live import LiveGallery
from spred_reid.service.gallery.query import Query
from spred_reid.service.gallery.search import search
from spred_reid.service.operations.move_to_cluster import move
from spred_reid.service.operations.status import status
from support import ask, noise, open_installation, put, reopen


@pytest.fixture
def north(trained):
    """Add a site whose turnstile has four dated crops and one undated, and whose yard has one."""
    times = ["2027-01-30 23:59:59", "2027-01-31 00:00", "2027-01-31 23:59:59.9", "2027-02-01", None]
    installation = reopen(trained, timezone="Europe/Berlin")
    for n, time in enumerate(times):
        put(
            installation, {f"{n}.png": noise(n)}, site="north", camera="turnstile", captured_at=time
        )
    put(installation, {"yard.png": noise(9)}, site="north", camera="yard")
    profiling.catch_up(installation)
    return installation


def test_an_unknown_name_is_refused_and_the_nearest_is_offered(north, person):
    for filters, message in [
        ({"cameras": ["turnstlie"]}, r"no camera 'turnstlie'.*'turnstile'"),
        ({"cameras": ["turnstile", "yrad"]}, r"no camera 'yrad'.*'yard'"),
        ({"sites": ["North"]}, r"no site 'North'.*'north'"),
        ({"sites": ["default"], "cameras": ["yard"]}, r"no camera 'yard' at 'default'"),
    ]:
        with pytest.raises(NotFoundError, match=message):
            ask(north, person, **filters)


def test_another_sites_names_are_as_unknown_as_any_other(trained, person):
    limited = trained.used_by("guard", ["default"])

    def refusals():
        for filters in ({"sites": ["north"]}, {"cameras": ["yard"]}, {"cameras": ["yards"]}):
            with pytest.raises(NotFoundError) as refusal:
                search(LiveGallery(trained), Query([("q", person)], **filters), limited)
            yield str(refusal.value)

    before = list(refusals())
    put(trained, {"yard.png": noise(9)}, site="north", camera="yard")
    assert list(refusals()) == before


def test_a_date_in_until_covers_its_day_and_the_rest_is_counted(north, person):
    ranking = ask(north, person, cameras=["turnstile"], since="2027-01-31", until="2027-01-31")
    assert {match.file for match in ranking.matches} == {"1.png", "2.png"}
    assert ranking.left_out.model_dump() == {"undated": 1, "other_times": 2}
    assert (ranking.searched, "At 'north' a match cannot" in ranking.reason) == (2, True)


def test_milvus_counts_what_was_left_out_alike(north, person, cluster, tmp_path):
    move(north.settings.model_copy(update=cluster))
    there = open_installation(tmp_path / "elsewhere", timezone="Europe/Berlin", **cluster)
    ranking = ask(there, person, sites=["north"], since="2027-01-31", until="2027-01-31")
    assert (ranking.searched, ranking.left_out.undated, ranking.left_out.other_times) == (2, 2, 2)


def test_searching_nothing_gives_no_verdict_and_says_why(north, person):
    put(north, {"a.png": noise(20)}, camera="lab", use="train")
    for query, reason in [
        (Query([("q", person)], cameras=["yard"], since="2027-01-01"), "1 with no capture time"),
        (Query([("q", person)], cameras=["turnstile"], until="2020-01-01"), "4 captured at other"),
        (Query([("q", person)], cameras=["lab"]), "no searchable crop"),
    ]:
        ranking = search(LiveGallery(north), query, north)
        assert (ranking.verdict, ranking.threshold) == ("uncalibrated", None)
        assert reason in ranking.reason


def test_the_page_says_what_was_left_out(north, connect, person):
    client, image = connect(north), {"image": person}
    nothing = client.post("/ui/search", files=image, data={"camera": "yard", "since": "2027-01-01"})
    assert "1 with no capture time" in nothing.text
    some = client.post("/ui/search", files=image, data={"site": "north", "since": "2027-01-01"})
    assert "left out 2 crops with no capture time" in some.text


def test_search_and_status_need_a_caller_and_keep_to_its_sites(north, person):
    live, query = LiveGallery(north), Query([("q", person)], k=1000, since="2027-01-31")
    with pytest.raises(TypeError, match="caller"):
        search(live, query)
    with pytest.raises(TypeError, match="required"):
        status(live)
    limited = north.used_by("guard", ["north"])
    ranking = search(live, query, limited)
    assert {match.site for match in ranking.matches} == {"north"}
    assert (ranking.searched, ranking.left_out.undated, ranking.left_out.other_times) == (3, 2, 1)
    assert status(live, limited).counts["crops"] == 6
