"""Names that look the same are the same, except those that were stored apart before."""

import pytest

from spred_reid.catalog import tables
from spred_reid.common.errors import ConflictError
from spred_reid.service.labels import identities
from spred_reid.service.operations import doctor
from spred_reid.service.privacy.erasure import erase
from spred_reid.service.privacy.targets import Target
from support import column, given, load_labels, noise, put, stored

PLAIN, UNBROKEN, WIDE = "Red coat", "Red\xa0coat", "\uff32ed\u3000coat"
SPELLINGS = [UNBROKEN, PLAIN, WIDE, "\u200eRed co\xadat", "Red  coat"]


def put_named(installation, seed, *spellings, **defaults):
    """Each spelling names the camera, the track and the identity of a crop."""
    rows = {f"{seed + n}.png": name for n, name in enumerate(spellings)}
    manifest = "".join(f"\n{file},{name},{name},{name}" for file, name in rows.items())
    how = given(manifest=f"file,camera,track,identity{manifest}".encode())
    files = {file: noise(seed + n) for n, file in enumerate(rows)}
    return put(installation, files, how, batch="b", **defaults)


def test_every_spelling_of_a_name_is_one_camera_track_site_and_identity(anywhere):
    assert put_named(anywhere, 0, *SPELLINGS, site=UNBROKEN).accepted == 5
    assert put_named(anywhere, 5, WIDE, site=WIDE).accepted == 1
    put(anywhere, {"alone.png": noise(9)}, site=PLAIN, camera="RED\u2009COAT")
    load_labels(anywhere, f"file,identity\nalone.png,{WIDE}")
    assert {(c.site, c.camera, c.identity) for c in stored(anywhere)} == {(PLAIN,) * 3}
    assert column(anywhere, tables.tracks.c.name) == [PLAIN]
    assert erase(anywhere, Target(track=WIDE, camera=UNBROKEN), dry_run=True).crops == 6
    assert erase(anywhere, Target(identity=WIDE, site=PLAIN), dry_run=True).crops == 7
    assert doctor.examine(anywhere).notes == []


def test_a_rename_cannot_make_a_lookalike(empty):
    put_named(empty, 0, PLAIN, "Kim")
    with pytest.raises(ConflictError, match="already called 'Red coat'"):
        identities.rename(empty, "default", "Kim", UNBROKEN)
    identities.rename(empty, "default", PLAIN, WIDE)
    assert [crop.identity for crop in stored(empty)] == [WIDE, "Kim"]


def test_lookalikes_from_before_are_reported_and_kept_apart(anywhere):
    put_named(anywhere, 0, "old", PLAIN)
    put(anywhere, {"a.png": noise(9)}, site="elsewhere")
    with anywhere.database.write() as connection:
        connection.execute(tables.identities.update().filter_by(name="old").values(name=UNBROKEN))
        cameras = tables.cameras.update().filter_by(name="old")
        connection.execute(cameras.values(name=UNBROKEN, sends_as=UNBROKEN))
        connection.execute(
            tables.sites.update().filter_by(name="elsewhere").values(name="de\xadfault")
        )

    diagnosis = doctor.examine(anywhere)

    assert diagnosis.healthy
    assert [note.split(" look alike")[0] for note in diagnosis.notes] == [
        r"The sites 'default' and 'de\xadfault'",
        r"The cameras 'Red coat' and 'Red\xa0coat' at site 'default'",
        r"The identities 'Red\xa0coat' and 'Red coat' at site 'default'",
    ]
    assert put_named(anywhere, 2, UNBROKEN, PLAIN).crop_ids == [4, 5]
    for name, theirs in ((UNBROKEN, [1, 4]), (PLAIN, [2, 5])):
        for target in (Target(identity=name), Target(batch="b", camera=name)):
            assert erase(anywhere, target, dry_run=True).crop_ids == theirs
    with pytest.raises(ConflictError, match="Several names"):
        erase(anywhere, Target(identity=WIDE))
