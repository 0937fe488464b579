"""A batch's name is its site's own, so one site learns nothing of another's."""

import pytest
from sqlalchemy import delete, select, text

from spred_reid.catalog import batches, tables
from spred_reid.catalog.database import Database
from spred_reid.common.errors import InvalidInputError
from spred_reid.service.access import api_keys
from spred_reid.service.crops import batch_admin
from spred_reid.service.labels import labelling
from spred_reid.service.settings import Settings
from support import load_labels, noise, put, stored


def limited(installation, role):
    key = api_keys.create_key(installation, role, role, sites=["north"])
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture
def shared_name(anywhere):
    """Both sites have a batch called monday."""
    put(anywhere, {"a.png": noise(1)}, batch="monday", site="south")
    put(anywhere.used_by("camera", ["north"]), {"b.png": noise(2)}, batch="monday")
    return anywhere


def test_a_limited_key_gets_the_same_answers_whether_or_not_another_site_has_the_name(
    empty, connect
):
    put(empty, {"a.png": noise(0)}, batch="taken", site="south", use="train")
    client = connect(empty)
    camera, annotator, investigator = (
        limited(empty, role) for role in ("camera", "annotator", "investigator")
    )

    def answers(name, seed):
        sheet, image = {"file": b"file,identity\na.png,x"}, {"files": ("a.png", noise(seed))}
        found = []
        for batch in (name, f"south:{name}"):
            hold = {"batch": batch, "case": "c", "reason": "r"}
            found += [
                client.get("/crops", params={"batch": batch}, headers=annotator),
                client.post("/labels", files=sheet, data={"batch": batch}, headers=annotator),
                client.post("/holds", json=hold, headers=investigator),
            ]
        for fields in ({"site": "south"}, {"use": "search", "dry_run": True}, {"use": "search"}):
            data = {"name": name} | fields
            found.append(client.post("/batches", files=image, data=data, headers=camera))
        assert found[-1].status_code == 201
        return [(a.status_code, a.json().get("detail", "").replace(name, "")) for a in found]

    assert answers("taken", 1) == answers("unused", 2)
    listed = client.get("/batches", headers=annotator).json()
    assert [(b["name"], b["site"], b["crops"]) for b in listed] == [
        ("taken", "north", 1),
        ("unused", "north", 1),
    ]


def test_an_admin_names_the_site_only_when_two_share_the_name(shared_name):
    with pytest.raises(InvalidInputError, match="'south:monday' or 'north:monday'"):
        batch_admin.set_batch_aside(shared_name, "monday", aside=True)
    batch_admin.set_batch_aside(shared_name, "north:monday", aside=True)
    found = batch_admin.list_batches(shared_name)
    assert [(b.site, b.set_aside) for b in found] == [("south", False), ("north", True)]
    with shared_name.database.read() as connection:
        assert batches.get(connection, "monday", "south").site == "south"


def test_an_upload_to_a_shared_name_goes_to_the_site_that_it_gives(shared_name):
    with pytest.raises(InvalidInputError, match="Give the site"):
        put(shared_name, {"c.png": noise(3)}, batch="monday")
    put(shared_name, {"c.png": noise(3)}, batch="monday", site="north")
    assert [b.crops for b in batch_admin.list_batches(shared_name)] == [1, 2]


def test_a_sender_that_gives_no_site_goes_on_appending_to_the_default_one(empty):
    put(empty, {"a.png": noise(1)}, batch="monday")
    put(empty.used_by("camera", ["north"]), {"b.png": noise(2)}, batch="monday")
    put(empty, {"c.png": noise(3)}, batch="monday")
    found = batch_admin.list_batches(empty)
    assert [(b.site, b.crops) for b in found] == [("default", 2), ("north", 1)]


def test_the_migration_keeps_every_row_and_never_reuses_an_id(tmp_path):
    database = Database(Settings(home=tmp_path).url_of("catalog.db"), "catalogue")
    database.migrate("0001")
    made = "'2027-01-01 00:00:00.000000'"
    with database.begin() as connection:
        for values in (
            f"sites VALUES (1, {made}, 'north')",
            f"cameras VALUES (1, {made}, 1, 'hall', 'hall', 0)",
            f"batches VALUES (3, {made}, 1, 'kept', 'both', 1), (9, {made}, 1, 'gone', 'both', 0)",
            f"tracks VALUES (1, {made}, 3, 1, 'walk')",
        ):
            connection.execute(text(f"INSERT INTO {values}"))
        connection.execute(text("DELETE FROM batches WHERE id = 9"))

    database.migrate()

    with database.begin() as connection:
        assert connection.execute(text("PRAGMA foreign_key_check")).all() == []
        assert batches.get(connection, "kept") == batches.Batch(3, "kept", 1, "north", "both", True)
        assert batches.find_or_add(connection, "new", None, None).id == 10
        assert connection.scalars(select(tables.tracks.c.batch_id)).all() == [3]
        connection.execute(delete(tables.batches))
        assert connection.scalars(select(tables.tracks.c.batch_id)).all() == []
    database.close()


def test_labels_stay_with_their_own_sites_batch_of_a_shared_name(shared_name):
    put(shared_name, {"b.png": noise(3)}, batch="monday", site="south")
    assert load_labels(shared_name, "file,identity\na.png,Ada\n", "north:monday").accepted == 0
    assert load_labels(shared_name, "file,identity\nb.png,Bo\n", "north:monday").accepted == 1
    assert [crop.identity for crop in stored(shared_name)] == [None, "Bo", None]
    exported = "".join(labelling.export_labels(shared_name))
    assert load_labels(shared_name, exported.replace("Bo", "Cy")).accepted == 1
    assert [crop.identity for crop in stored(shared_name)] == [None, "Cy", None]
