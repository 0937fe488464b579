"""An erasure takes exactly what it names, through the service, the routes and the command."""

import pytest

from spred_reid.catalog import tables
from spred_reid.common.errors import ConflictError, InvalidInputError
from spred_reid.service.labels import identities
from spred_reid.service.privacy.erasure import erase
from spred_reid.service.privacy.targets import Target
from support import column, load_labels, noise, put, stored


@pytest.fixture
def monday(empty):
    """Kim is crops 1 and 2 in the hall and 3 at the door. Lee is crop 4, and 5 has no label."""
    places = [("hall", "1"), ("hall", "1"), ("door", "1"), ("door", "2"), ("door", None)]
    for n, (camera, track) in enumerate(places, start=1):
        put(empty, {f"{n}.png": noise(n)}, batch="monday", camera=camera, track=track)
    load_labels(empty, "file,identity\n1.png,Kim\n3.png,Kim\n4.png,Lee")
    return empty


def remaining(installation):
    return [crop.crop_id for crop in stored(installation)]


def test_a_camera_narrows_a_batch(monday, command):
    assert command(monday, "erase", "--batch", "monday", "--camera", "Hall", "--yes").exit_code == 0
    assert remaining(monday) == [3, 4, 5]


def test_a_site_says_which_batch_of_that_name_is_meant(monday):
    northern = monday.used_by("gate", ["north"])
    put(northern, {"6.png": noise(6)}, batch="monday", site="north", camera="hall", track="1")
    for target in (
        Target(batch="monday", site="north"),
        Target(track="1", batch="north:monday"),
        Target(track="1", site="north"),
    ):
        assert erase(monday, target, dry_run=True).crop_ids == [6]


def test_a_field_that_does_not_apply_is_refused(monday):
    put(monday, {"6.png": noise(6)}, batch="tuesday", camera="roof")
    for target, cause in (
        ({"crop_ids": [1], "site": "north"}, "`site` does not apply"),
        ({"crop_ids": [1], "camera": "door"}, "`camera` does not apply"),
        ({"crop_ids": [1], "batch": "monday"}, "`batch` does not apply"),
        ({"identity": "Kim", "camera": "door"}, "`camera` does not apply"),
        ({"identity": "Kim", "whole_tracks": True}, "`whole_tracks` does not apply"),
        ({"batch": "monday", "whole_tracks": True}, "`whole_tracks` does not apply"),
        ({"track": "2", "whole_person": True}, "`whole_person` does not apply"),
        ({"track": "2", "identity": "Kim"}, "one thing"),
        ({"batch": "monday", "crop_ids": []}, "`batch` does not apply"),
        ({"crop_ids": []}, "empty"),
        ({"batch": "monday", "camera": ""}, "camera is empty"),
        ({"batch": "monday", "track": ""}, "track is empty"),
        ({"batch": "monday", "site": "north"}, "no batch 'monday' at site 'north'"),
        ({"batch": "monday", "camera": "hlal"}, "no crop from a camera 'hlal'"),
        ({"batch": "monday", "camera": "roof"}, "no crop from a camera 'roof'"),
    ):
        with pytest.raises(InvalidInputError, match=cause):
            erase(monday, Target(**target))
    assert remaining(monday) == [1, 2, 3, 4, 5, 6]


def test_a_repeated_option_is_refused(monday, command):
    done = command(monday, "erase", "--identity", "Kim", "--identity", "Lee", "--yes")
    assert "--identity was given 2 times" in str(done.exception)
    assert len(remaining(monday)) == 5


@pytest.mark.parametrize(
    ("method", "path", "target"),
    [
        ("POST", "/erasures", {"batch": "monday"}),
        ("DELETE", "/crops/1", {}),
        ("DELETE", "/identities/Kim", {}),
    ],
)
def test_a_dry_run_in_the_wrong_place_erases_nothing(monday, connect, method, path, target):
    answer = connect(monday).request(method, path, json=target | {"dry_run": True})
    assert (answer.status_code, len(remaining(monday))) == (422, 5)


def test_a_name_that_was_merged_away_points_to_the_person(monday):
    identities.merge(monday, "default", "Lee", "Kim")
    with pytest.raises(InvalidInputError, match="merged into 'Kim'"):
        erase(monday, Target(identity="Lee"))
    assert erase(monday, Target(identity="Kim")).crop_ids == [1, 2, 3, 4]
    assert column(monday, tables.identities.c.name) == []


def test_a_name_whose_crops_were_removed_from_it_is_erased_alone(monday):
    identities.remove(monday, "default", "Lee", [4])
    receipt = erase(monday, Target(identity="Lee"))
    assert (receipt.crops, [who.name for who in receipt.identities]) == (0, ["Lee"])
    assert column(monday, tables.identities.c.name) == ["Kim"]


def test_tracks_that_share_a_name_are_told_apart_by_a_crop(monday):
    with pytest.raises(InvalidInputError, match="--whole-tracks") as refusal:
        erase(monday, Target(track="1", batch="monday"))
    assert "crop 1 (batch 'monday', camera 'hall'" in str(refusal.value)
    assert "crop 3 (batch 'monday', camera 'door'" in str(refusal.value)
    assert erase(monday, Target(track="1", camera="Door")).crop_ids == [3]


def test_a_whole_person_is_their_identity_and_the_unlabelled_tracks_given(monday):
    def who(receipt):
        return [(person.name, person.crops, person.kept) for person in receipt.identities]

    tracks = erase(monday, Target(crop_ids=[2], whole_tracks=True), dry_run=True)
    assert (tracks.crop_ids, who(tracks)) == ([1, 2], [("Kim", 2, 1)])
    with pytest.raises(InvalidInputError, match="2 people: 'Kim', 'Lee'"):
        erase(monday, Target(crop_ids=[2, 4], whole_person=True))
    whole = erase(monday, Target(crop_ids=[2, 5], whole_person=True))
    assert (whole.crop_ids, who(whole)) == ([1, 2, 3, 5], [("Kim", 3, 0)])
    assert column(monday, tables.identities.c.name) == ["Lee"]


def test_only_what_was_previewed_is_erased(monday):
    preview = erase(monday, Target(identity="Kim"), dry_run=True)
    identities.merge(monday, "default", "Lee", "Kim")
    with pytest.raises(ConflictError, match="changed since"):
        erase(monday, Target(identity="Kim"), previewed=preview.digest)
    assert len(remaining(monday)) == 5


def test_the_command_says_who_will_go_before_it_asks(monday, command):
    done = command(monday, "erase", "--crop", "1", "--whole-person", typed="y\n")
    assert "3 are labelled 'Kim'" in done.stderr
    assert remaining(monday) == [4, 5]
