"""What a rollback sets aside, and what keeps a release that nobody wants from going live."""

from dataclasses import asdict

import pytest
from sqlalchemy import update
from typer.testing import CliRunner

from spred_reid.app.cli import cli
from spred_reid.catalog import examples, identities, releases, tables, updates
from spred_reid.common.errors import CancelledError, ConflictError
from spred_reid.service.crops import batch_admin
from spred_reid.service.labels import labelling
from spred_reid.service.releases import promotion
from spred_reid.service.updates import requests, resume, runner
from spred_reid.service.updates.inputs import selection
from spred_reid.service.updates.lease import Lease
from spred_reid.service.updates.options import Options
from support import noise, put, run_update

STATION = range(1401, 2601)  # Release 2 took 960 of these, and was judged on the rest.


def gather(installation, **options):
    return selection.gather(installation, Options(**options).over(installation.settings))


def register(installation, **options):
    """Register what an update would make now, with release 2's weights in place of training."""
    chosen = gather(installation, **options)
    with installation.database.write() as connection:
        model = releases.get(connection, 2)
        values = {name: value for name, value in asdict(model).items() if name != "id"}
        values |= {"parent_id": chosen.live.id, "inputs_digest": chosen.digest}
        releases.amend(connection, 2, inputs_digest="")
        made = releases.add(connection, chosen.taken_ids, chosen.known, **values)
        releases.reserve(connection, made.id, chosen.reserved_ids)
    return made.id


def go_live(installation, **options):
    """Make such a release live without embedding the gallery for it."""
    release_id = register(installation, **options)
    with installation.database.write() as connection:
        releases.make_live(connection, release_id)


def upload(installation, seeds, **defaults):
    return put(installation, {f"{n}.png": noise(n) for n in seeds}, **defaults).crop_ids


def set_aside(installation):
    found = batch_admin.list_batches(installation)
    return {b.name: (b.set_aside_by, b.crops_set_aside) for b in found if b.set_aside}


def gate_crops(installation):
    with installation.database.read() as connection:
        return examples.labelled(connection), identities.held_out_counts(connection)


@pytest.fixture
def interrupted(retrained):
    """Release 1 is live, and release 3 passed its gates but its update died before the swap."""
    with retrained.database.write() as connection:
        connection.execute(update(tables.head).values(release_id=1))
    register(retrained)
    return retrained


def run_until_embedding(installation, interfere):
    """Run an update, and call `interfere` once while it embeds the gallery."""
    waiting = [interfere]
    update_id = requests.enqueue(installation, Options())
    return runner.run(installation, update_id, lambda *_: waiting and waiting.pop()())


@pytest.mark.parametrize("afresh", [False, True])
def test_rollback_sets_aside_only_the_crops_that_the_release_added(retrained, afresh):
    labelling.add_labels(retrained, {1: {"crop_id": 5, "identity": "new"}})
    before = gate_crops(retrained)
    added = upload(retrained, range(3), batch="street")
    labelling.add_labels(retrained, {1: {"crop_id": added[0], "identity": "added"}})
    go_live(retrained, afresh=afresh)

    result = promotion.rollback(retrained)

    assert gate_crops(retrained)[0] == before[0]
    later = upload(retrained, [9], batch="street")
    chosen = gather(retrained)
    assert [i for i in chosen.taken_ids if i not in STATION] == [*range(1, 1201), *later]
    assert set_aside(retrained) == {"street": ("rollback", 3)}
    assert [(part.batch, part.crops) for part in result.set_aside] == [("street", 3)]
    assert (result.id, result.left, result.relearned) == (2, 3, 2160 if afresh else 1200)


def test_the_next_update_says_what_is_set_aside(retrained):
    promotion.rollback(retrained)
    reason = run_update(retrained).reason
    assert "960 crops are set aside" in reason
    assert "batches let-in" in reason
    assert gate_crops(retrained)[1]["station"] == (0, 0)


def test_promoting_the_release_again_lets_its_crops_back_in(retrained):
    before = gate_crops(retrained)
    promotion.rollback(retrained)
    promotion.promote(retrained, 2)
    assert (set_aside(retrained), gate_crops(retrained)) == ({}, before)


@pytest.mark.parametrize("when", ["before", "after"])
def test_promotion_leaves_out_a_batch_that_an_admin_set_aside(retrained, when):
    if when == "before":
        batch_admin.set_batch_aside(retrained, "station", aside=True)
    promotion.rollback(retrained)
    if when == "after":
        batch_admin.set_batch_aside(retrained, "station", aside=True)
    promotion.promote(retrained, 2)
    assert set_aside(retrained) == {"station": ("admin", 1200)}


@pytest.mark.parametrize("leave", ["rollback", "promote"])
def test_a_release_that_an_admin_left_does_not_return_by_itself(retrained, leave):
    if leave == "rollback":
        promotion.rollback(retrained)
    else:
        promotion.promote(retrained, 1, force=True)
    batch_admin.set_batch_aside(retrained, "station", aside=False)
    with retrained.database.write() as connection:
        releases.amend(connection, 2, inputs_digest=gather(retrained).digest)
    result = run_update(retrained)
    assert (result.outcome, retrained.database.head().release_id) == ("skipped", 1)
    assert "releases promote 2" in result.reason


def test_a_release_whose_update_died_is_taken_up_without_training(interrupted):
    result = run_update(interrupted)
    assert (result.state, result.outcome, result.release) == ("done", "promoted", 3)
    promotion.rollback(interrupted)
    batch_admin.set_batch_aside(interrupted, "station", aside=False)
    assert run_update(interrupted).outcome == "skipped"


def test_a_release_whose_update_was_cancelled_late_waits_for_an_admin(interrupted):
    with pytest.raises(CancelledError):
        run_until_embedding(interrupted, lambda: requests.cancel(interrupted))
    result = run_update(interrupted)
    assert (result.outcome, interrupted.database.head().release_id) == ("skipped", 1)
    assert "cancelled" in result.reason
    assert promotion.promote(interrupted, 3).live


def test_a_cancellation_holds_even_if_the_update_is_killed_before_it_stops(interrupted):
    with interrupted.database.write() as connection:
        builder = updates.enqueue(connection, {}, None, claimed=True)
        releases.amend(connection, 3, update_id=builder)
        updates.cancel(connection, builder)
        updates.end_all(connection)
    assert run_update(interrupted).outcome == "skipped"


def test_an_update_cannot_be_cancelled_once_its_release_is_live(interrupted, monkeypatch):
    def cancel(*_, **__):
        with pytest.raises(ConflictError, match="nothing to cancel"):
            requests.cancel(interrupted)

    monkeypatch.setattr(promotion, "drop_vectors", cancel)  # the step that follows the swap
    assert run_update(interrupted).outcome == "promoted"


def test_a_batch_set_aside_just_before_the_swap_keeps_the_release_back(interrupted):
    with pytest.raises(CancelledError, match="'station' were set aside"):
        run_until_embedding(
            interrupted, lambda: batch_admin.set_batch_aside(interrupted, "station", aside=True)
        )
    assert interrupted.database.head().release_id == 1


def test_setting_a_batch_aside_stops_only_an_update_that_uses_it(trained):
    upload(trained, range(3), batch="used")
    update_id, chosen = requests.enqueue(trained, Options()), gather(trained)
    upload(trained, [9], batch="later")
    with Lease(trained.database, update_id, print, print) as lease:
        lease.acquire()
        with resume.workspace(trained, chosen, update_id):
            batch_admin.set_batch_aside(trained, "later", aside=True)
            assert not requests.show(trained, update_id).cancelling
            batch_admin.set_batch_aside(trained, "used", aside=True)
            with (
                pytest.raises(CancelledError, match="'used' were set aside"),
                trained.database.write() as connection,
            ):
                lease.confirm(connection)


def test_a_rollback_that_names_its_release_cannot_go_back_twice(retrained, connect):
    go_live(retrained)
    client = connect(retrained)
    first, second = (client.post("/releases/rollback?leaving=3") for _ in range(2))
    assert (first.json()["id"], second.status_code) == (2, 409)
    assert "Release 2 is live, not release 3" in second.json()["detail"]
    assert "added: 960 crops of" in client.get("/ui/releases").text


def test_the_command_names_the_release_and_says_what_it_set_aside(retrained):
    def run(*arguments):
        return CliRunner().invoke(cli, arguments, env={"SPRED_HOME": str(retrained.settings.home)})

    assert "not release 1" in str(run("releases", "rollback", "--leaving", "1").exception)
    assert "960 crops of 'station'" in run("releases", "rollback", "--leaving", "2").output
    assert "960 set aside by a rollback" in run("batches", "list").output
