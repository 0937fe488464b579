import pytest

from spred_reid.catalog import crops
from spred_reid.common.errors import NotFoundError
from spred_reid.service.crops import browse
from spred_reid.service.labels import labelling
from support import load_labels, noise, open_installation, put


def say(installation, *statements):
    return labelling.add_labels(installation, dict(enumerate(statements, 1)))


def identities(installation):
    return [
        c.identity for c in browse.list_crops(installation, batch=None, after=0, limit=99).crops
    ]


def entries(installation):
    with installation.database.read() as connection:
        return crops.counts(connection)["labels"]


def test_the_latest_stands_and_undo_is_one_more_entry(anywhere):
    put(anywhere, {"a.png": noise(1)})
    for count, identity in enumerate(["007", "7", None], 1):
        say(anywhere, {"crop_id": 1, "identity": identity})
        assert (identities(anywhere), entries(anywhere)) == ([identity], count)


def test_a_retry_adds_nothing(anywhere):
    put(anywhere, {"a.png": noise(1)})
    assert [load_labels(anywhere, "file,identity\na.png,x").accepted for _ in range(2)] == [1, 1]
    assert entries(anywhere) == 1


def test_a_label_covers_its_track_but_not_the_same_number_elsewhere(anywhere):
    put(anywhere, {"a.png": noise(1), "b.png": noise(2)}, batch="mon", camera="1", track="1")
    put(anywhere, {"c.png": noise(3)}, batch="mon", camera="2", track="1")
    put(anywhere, {"d.png": noise(4)}, batch="tue", camera="1", track="1")
    say(anywhere, {"file": "a.png", "identity": "x"})
    assert identities(anywhere) == ["x", "x", None, None]
    say(anywhere, {"file": "b.png", "identity": "y"})
    assert identities(anywhere) == ["y", "y", None, None]


def test_an_ambiguous_name_is_rejected_until_the_batch_settles_it(anywhere):
    put(anywhere, {"day/a.png": noise(1)}, batch="mon")
    put(anywhere, {"day/a.png": noise(2)}, batch="tue")
    (rejected,) = load_labels(anywhere, "file,identity\nday/a.png,x").rejected
    assert (rejected.row, "ambiguous" in rejected.reason) == (2, True)
    load_labels(anywhere, "file,identity\nA.PNG,x", batch="tue")
    assert identities(anywhere) == [None, "x"]
    with pytest.raises(NotFoundError, match="no batch 'wed'"):
        load_labels(anywhere, "file,identity\na.png,x", batch="wed")


def test_a_duplicate_can_be_labelled_by_the_name_it_came_under(anywhere):
    put(anywhere, {"a.png": noise(1)}, batch="mon")
    put(anywhere, {"copy.png": noise(1)}, batch="tue")
    say(anywhere, {"batch": "tue", "file": "copy.png", "identity": "x"})
    assert identities(anywhere) == ["x"]


def test_bad_rows_are_rejected_by_number_and_the_rest_goes_in(anywhere):
    put(anywhere, {"a.png": noise(1)})
    bad = [{"crop_id": 9, "identity": "x"}, {"crop_id": 1}, {"identity": "x"}, "text"]
    result = say(anywhere, *bad, {"crop_id": 1, "identity": " "}, {"crop_id": 1, "identity": 7})
    assert [rejected.row for rejected in result.rejected] == [1, 2, 3, 4, 5]
    assert (result.accepted, identities(anywhere)) == (1, ["7"])


def test_a_name_that_no_database_takes_is_rejected_like_any_other(anywhere):
    result = say(anywhere, *({"file": f"a{odd}", "identity": "x"} for odd in ("\0", "\ud800")))
    assert [rejected.row for rejected in result.rejected] == [1, 2]


def test_an_export_imports_back_unchanged(anywhere, tmp_path):
    other = open_installation(tmp_path / "other")
    for installation in (anywhere, other):
        put(installation, {"a.png": noise(1), "=b.png": noise(2)}, batch="mon")
        put(installation, {"a.png": noise(3)}, batch="tue")
    names = ["=cmd()", 'Zoë "Z", 李', "007"]
    say(anywhere, *({"crop_id": n, "identity": name} for n, name in enumerate(names, 1)))
    load_labels(other, "".join(labelling.export_labels(anywhere)))
    assert identities(other) == names
