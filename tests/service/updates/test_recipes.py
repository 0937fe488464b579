"""Other recipes, backbones and starting weights, through the real update."""

import pytest

from spred_reid.catalog import releases
from spred_reid.common.errors import InvalidInputError
from spred_reid.service.releases import promotion, reports
from spred_reid.service.updates.inputs import selection
from support import ask, put, put_manifest, put_night, reopen, rows_of, run_update


def stored(installation, release_id):
    with installation.database.read() as connection:
        return releases.get(connection, release_id)


def test_spred_follows_any_release_and_hands_on_its_style(trained, street, station, person):
    put_night(trained, station, "station", site="station")
    second = run_update(reopen(trained, danet_iterations=3), recipe="spred", iterations=40)
    promotion.promote(trained, second.release, force=True)
    put_night(trained, street, "third", site="third")
    third = run_update(reopen(trained, danet_iterations=0), recipe="spred-strong", iterations=8)

    made = [stored(trained, result.release) for result in (second, third)]
    assert [each.recipe for each in made] == ["spred", "spred-strong"]
    assert ["danet" in each.files for each in made] == [True, False]
    assert all(0 < each.old_share <= 0.9 for each in made)
    assert "Held-out mAP with" not in second.log
    assert all(gate.passed is not None for gate in third.gates if gate.name != "index")
    assert len(ask(trained, person).matches) == 10


def test_resnet50_is_served_in_float32_from_weights_in_a_folder(empty, street, resnet_weights):
    put_manifest(empty, street / "train.csv", use="train")
    installation = reopen(empty, weights_dir=resnet_weights.parent)
    result = run_update(installation, backbone="resnet50", iterations=1, max_pending_crops=24)
    assert (result.outcome, reports.show(installation, 1).precision) == ("promoted", "float32")
    assert (
        selection.gather(
            installation, installation.settings.model_copy(update={"backbone": None})
        ).teacher.id
        == 1
    )


def test_a_checkpoint_starts_a_new_line_once(retrained, tmp_path):
    (path := tmp_path / "mine.safetensors").write_bytes(reports.checkpoint(retrained, 2))
    installation = reopen(retrained, checkpoint=path, learning_rate=1e-9)

    result = run_update(installation, iterations=1)

    assert "Learning from 2160 crops" in result.log
    made, source = (stored(installation, number) for number in (result.release, 2))
    assert made.site_scores["station"] > source.site_scores["station"] - 15
    promotion.promote(installation, made.id, force=True)
    for configured in (installation, retrained):
        assert selection.gather(installation, configured.settings).teacher.id == made.id


def test_a_missing_checkpoint_is_named(empty, tmp_path):
    with pytest.raises(InvalidInputError, match="Cannot read the checkpoint"):
        run_update(reopen(empty, checkpoint=tmp_path / "absent"))


def test_the_default_backbone_is_downloaded_learned_and_served(empty, street):
    rows = rows_of(street / "train.csv")[:36]
    for camera in {row["camera"] for row in rows}:
        own = [row["file"] for row in rows if row["camera"] == camera]
        put(empty, {file: (street / file).read_bytes() for file in own}, camera=camera)
    result = run_update(reopen(empty, backbone=None, min_pending_crops=8), iterations=1)
    release = reports.show(empty, result.release)
    assert (release.live, release.backbone) == (True, "small")
    matches = ask(empty, (street / rows[0]["file"]).read_bytes(), k=3).matches
    assert {match.file for match in matches} <= {row["file"] for row in rows[:6]}
