"""Tracks and identities that were stored in format 0001 keep their meaning."""

from contextlib import closing

import pytest
from sqlalchemy import MetaData, delete, insert, select

from spred_reid.catalog import counters, crops, pairs, statements, tables
from spred_reid.catalog.database import Database
from spred_reid.catalog.labels import Why
from spred_reid.common.times import now
from spred_reid.service.settings import Settings


@pytest.fixture(params=["embedded", "cluster"])
def database(request, tmp_path):
    """Answers made Kim of tracks 1 to 3, and track 2 was then removed. Each has one crop."""
    stores = request.getfixturevalue("cluster") if request.param == "cluster" else {}
    with closing(
        Database(Settings(home=tmp_path, **stores).url_of("catalog.db"), "catalogue")
    ) as old:
        old.migrate("0001")
        with old.begin() as connection:
            (schema := MetaData()).reflect(connection)

            def add(table, **values):
                made = now().replace(tzinfo=None)
                connection.execute(insert(schema.tables[table]).values(created_at=made, **values))

            add("sites", name="north")
            add("cameras", site_id=1, name="hall", sends_as="hall", disabled=False)
            add("batches", site_id=1, name="b", use="both", set_aside=False)
            add("identities", site_id=1, name="Kim", automatic=False, held_out=False)
            place, image = {"batch_id": 1, "camera_id": 1}, {"blob": "p", "start": 0, "size": 1}
            for n in range(1, 6):
                add("tracks", **place, name=str(n))
                hashes = dict.fromkeys(["digest", "fingerprint"], bytes(n))
                add("crops", **place, **image, **hashes, track_id=n, file="a", damaged=False)
            connection.execute(delete(schema.tables["tracks"]).filter_by(id=5))
            for a, b in [(1, 2), (2, 3), (1, 3)]:
                add(
                    "pairs",
                    first_id=a,
                    second_id=b,
                    low=a,
                    high=b,
                    stands=True,
                    same=True,
                    author="a",
                )
            for n in (1, 2, 3):
                add(
                    "labels",
                    crop_id=n,
                    track_id=n,
                    identity_id=1,
                    cause="answer",
                    pair_id=9,
                    author="a",
                )
            add("labels", crop_id=2, track_id=2, previous_id=1, cause="removal", author="b")
        old.migrate()
        yield old


def test_every_track_is_kept_and_no_id_is_used_again(database):
    with database.begin() as connection:
        found = crops.describe(connection, range(1, 6))
        assert {i: crop.track for i, crop in found.items()} == {1: "1", 2: "2", 3: "3", 4: "4"}
        assert counters.read(connection)["tracks"] == 5
        connection.execute(delete(tables.tracks))
        assert connection.scalars(select(tables.crops.c.id)).all() == []


def test_identities_stay_and_an_answer_that_a_removal_left_standing_goes(database):
    with database.begin() as connection:
        assert pairs.current(connection) == [(1, 3, True)]
        statements.pair(connection, [(3, 4, True)], Why("ann", "answer"))
        found = crops.describe(connection, range(1, 5))
        assert [found[i].identity for i in sorted(found)] == ["Kim", None, "Kim", "Kim"]
