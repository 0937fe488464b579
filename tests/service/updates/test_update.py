"""Updates through the real trainer, graph and gates."""

import subprocess
import sys
from datetime import timedelta

import pytest
from sqlalchemy import update as sql_update

from spred_reid.catalog import updates
from spred_reid.catalog.tables import updates as updates_table
from spred_reid.common.errors import ConflictError, ReidError
from spred_reid.common.times import now
from spred_reid.service.crops import batch_admin
from spred_reid.service.evaluation.test_set import evaluate
from spred_reid.service.labels import labelling
from spred_reid.service.releases import promotion, reports
from spred_reid.service.updates import requests
from spred_reid.service.updates.building import fusion, trainer_process
from spred_reid.service.updates.inputs import selection
from spred_reid.service.updates.options import Options
from spred_reid.trainer.job import Workspace
from support import (
    add_noise,
    ask,
    damage_candidates,
    load_labels,
    noise,
    put,
    put_manifest,
    put_night,
    reopen,
    run_update,
)


def results(view):
    return {gate.name: gate.passed for gate in view.gates}


def pending(installation, **settings):
    return selection.gather(installation, installation.settings.model_copy(update=settings))


def test_the_first_release_needs_only_parity_and_index(trained):
    first = reports.show(trained, 1)
    unmeasured = dict.fromkeys(["improves", "remembers", "latency"])
    assert results(first) == {"parity": True, "index": True} | unmeasured
    assert (first.live, first.precision) == (True, "int8")


def test_a_second_site_is_learned_through_all_five_gates(retrained, station):
    second = reports.show(retrained, 2)
    assert list(results(second).values()) == [True] * 5
    assert second.old_share in fusion.shares_to_try(1)
    before, after = (
        evaluate(retrained, station / "query.csv", station / "gallery.csv", release_id=number)
        for number in (1, 2)
    )
    assert after.mean_average_precision > before.mean_average_precision + 3


def collapse(weights):
    weights["neck.weight"].fill(0)
    weights["neck.bias"].fill(1)


@pytest.mark.parametrize(
    ("damage", "gate", "cause"),
    [(add_noise, "improves", "against release 2"), (collapse, "parity", "collapsed")],
)
def test_a_damaged_candidate_never_goes_live(
    retrained, person, monkeypatch, street, damage, gate, cause
):
    damage_candidates(monkeypatch, damage)
    before = ask(retrained, person)
    put_manifest(retrained, street / "gallery.csv", batch="more", site="station", use="train")

    result = run_update(retrained, iterations=4)

    assert (result.outcome, results(result)[gate]) == ("rejected", False)
    assert f"It failed {gate}" in result.reason
    assert cause in result.reason
    assert ask(retrained, person) == before
    with pytest.raises(ConflictError):
        promotion.promote(retrained, result.release, force=gate == "parity")
    again = run_update(retrained, iterations=4)
    assert (again.outcome, "same inputs" in again.reason) == ("skipped", True)


def test_a_nan_loss_fails_the_run_and_publishes_nothing(trained, station, person):
    before = ask(trained, person)
    put_night(trained, station, "station")
    with pytest.raises(ReidError, match="loss became NaN"):
        run_update(reopen(trained, learning_rate=1e30), iterations=40)
    failed = requests.show(trained, 2)
    assert (failed.state, "NaN" in failed.reason) == ("failed", True)
    assert len(reports.list_releases(trained)) == 1
    assert ask(trained, person) == before
    assert list(trained.scratch.iterdir()) == []


def test_an_admin_may_promote_a_release_that_nothing_can_judge(trained, station, person):
    crops = sorted((station / "crops").iterdir())[:300]
    put(trained, {crop.name: crop.read_bytes() for crop in crops}, site="station")
    result = run_update(reopen(trained, learning_rate=1e-6), iterations=8)
    assert (result.outcome, results(result)["improves"]) == ("unproven", None)
    assert ask(trained, person).release == 1
    promotion.promote(trained, result.release)
    assert ask(trained, person).release == 2


def test_with_nothing_new_the_update_is_skipped_with_the_counts(trained):
    put(trained, {"a.png": noise(1)})
    result = run_update(trained)
    assert (result.outcome, result.release) == ("skipped", None)
    assert "1 crops are pending" in result.reason


def test_a_batch_is_pending_again_when_it_gains_a_label(trained, street):
    sheet = (street / "labels.csv").read_bytes()
    load_labels(trained, sheet)
    labelling.add_labels(trained, {1: {"crop_id": 1201, "identity": "in a search batch"}})
    assert pending(trained).examples == []
    labelling.add_labels(trained, {1: {"crop_id": 5, "identity": "new"}})
    assert len(pending(trained).examples) == 1200
    batch_admin.set_batch_aside(trained, "street", aside=True)
    assert pending(trained).examples == []


def test_a_new_backbone_starts_afresh_from_every_training_crop(trained):
    chosen = pending(trained, backbone="small")
    assert (len(chosen.examples), chosen.teacher, chosen.live.id) == (1200, None, 1)


def test_a_track_is_thinned_and_counts_once_and_the_cap_keeps_labelled_then_newest(empty):
    put(empty, {f"{n}.png": noise(n) for n in range(10)}, track="1")
    put(empty, {f"{n}.png": noise(n) for n in range(10, 20)})
    labelling.add_labels(empty, {1: {"crop_id": 2, "identity": "x"}})
    chosen = pending(empty, max_pending_crops=3)
    assert [example.crop_id for example in chosen.examples] == [1, 2, 4, 5, 6, 7, 9, 10, 19, 20]
    assert chosen.taken_ids == [*range(1, 11), 19, 20]


def test_the_trainer_is_told_of_every_held_out_person_of_the_site(trained, tmp_path):
    put(trained, {"a.png": noise(1)})
    chosen = pending(trained)
    job = trainer_process.prepare(trained, chosen, Workspace(tmp_path / "job"))
    barred = {crop_id for crop_id, held in zip(job.crop_ids, job.held_out, strict=True) if held}
    assert barred == {e.crop_id for e in chosen.evaluation_set.examples if e.held_out} != set()
    assert len(job.crop_ids) == len(barred) + 1


def test_the_lease_is_exclusive_until_its_holder_dies_and_then_fences_it(empty):
    def start(update_id):
        with empty.database.write() as connection:
            return updates.try_start(connection, update_id)

    first = requests.enqueue(empty, Options())
    assert start(first)
    second = requests.enqueue(empty, Options())
    assert not start(second)
    with pytest.raises(ConflictError, match="already waiting"):
        requests.enqueue(empty, Options())

    with empty.database.write() as connection:
        silent = sql_update(updates_table).where(updates_table.c.id == first)
        connection.execute(silent.values(heartbeat_at=now() - timedelta(minutes=2)))
    assert requests.show(empty, first).state == "failed"
    assert start(second)
    with pytest.raises(ConflictError, match="lapsed"), empty.database.write() as connection:
        updates.touch(connection, first)


def test_the_server_never_loads_torch():
    check = "import sys, spred_reid.app.api; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
