"""Which tracks train and which are reserved, night after night, in a real catalogue.

The releases are registered without training, since only their inputs matter here.
"""

from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from spred_reid.catalog import releases, updates
from spred_reid.catalog.releases import Release
from spred_reid.service.crops import batch_admin
from spred_reid.service.evaluation.evidence import Interval
from spred_reid.service.evaluation.gates import Gate
from spred_reid.service.labels import labelling
from spred_reid.service.privacy import retention
from spred_reid.service.updates.inputs import selection
from support import given, noise, put, reopen

START = datetime(2027, 1, 4, tzinfo=UTC)


class Nights:
    def __init__(self, installation):
        self.installation, self._numbers = installation, count()

    def upload(self, crops=300, **defaults):
        numbers = [next(self._numbers) for _ in range(crops)]
        rows = (f"{n}.png,{n % 2},{START + timedelta(seconds=n)}\n" for n in numbers)
        manifest = given(manifest=f"file,camera,captured_at\n{''.join(rows)}".encode())
        files = {f"{n}.png": noise(n) for n in numbers}
        return set(put(self.installation, files, manifest, **defaults).crop_ids)

    def inputs(self, **settings):
        wanted = self.installation.settings.model_copy(update=settings)
        return selection.gather(self.installation, wanted)

    def update(self, verdict="passed", lower=-1):
        """`lower` is the bound of the change against the baseline."""
        chosen = self.inputs()
        interval = Interval(of="", change=lower, lower=lower, upper=lower, limit=-2)
        passed = {"passed": True, "rejected": False}.get(verdict) if chosen.live else None
        gate = Gate(name="improves", passed=passed, detail="", intervals=[interval])
        with self.installation.database.write() as connection:
            update_id = updates.enqueue(connection, {}, None, claimed=True)
            updates.touch(connection, update_id, state="done")
            made: Release = releases.add(
                connection,
                chosen.taken_ids,
                chosen.known,
                parent_id=chosen.live and chosen.live.id,
                teacher_id=chosen.teacher and chosen.teacher.id,
                update_id=update_id,
                verdict=verdict,
                gates=[gate.model_dump()],
                files={"graph": {"blob": f"releases/{update_id}"}},
                recipe="open",
                backbone="tiny",
                precision="int8",
                inputs_digest="",
                training_seconds=0,
                old_share=0,
                site_scores={},
                camera_scores={},
                shifts=[],
            )
            releases.reserve(connection, made.id, chosen.reserved_ids)
            if verdict == "passed":
                releases.make_live(connection, made.id)
        return set(chosen.taken_ids), set(chosen.reserved_ids)


@pytest.fixture
def nights(empty):
    """The first release is live, and has learned from all that came before it."""
    nights = Nights(empty)
    first = nights.upload(batch="first")
    assert nights.update() == (first, set())
    return nights


def test_the_newest_tracks_are_reserved_and_train_the_next_night(nights):
    second = nights.upload()
    taken, reserved = nights.update()
    assert reserved == set(sorted(second)[-90:])
    assert taken == second - reserved
    assert "0 crops are pending" in nights.inputs().shortage

    third = nights.upload()
    taken, newly_reserved = nights.update()
    assert taken == reserved | (third - newly_reserved)


def test_a_reserve_that_cannot_decide_grows(nights):
    sizes = []
    for verdict in ("unproven", "unproven", "passed", "passed"):
        nights.upload()
        sizes.append(len(nights.update(verdict)[1]))
    assert sizes == [90, 180, 270, 90]


def test_failed_nights_do_not_pile_up_and_are_learned_in_the_end(nights):
    uploaded, sizes = set(), []
    for _ in range(5):
        uploaded |= nights.upload()
        sizes.append(len(nights.update("rejected")[0]))
    assert max(sizes) == sizes[2] == 600
    assert nights.inputs().teacher.id == 1

    learned = set()
    for _ in range(6):
        nights.upload()
        learned |= nights.update()[0]
    assert learned >= uploaded


def test_trying_again_with_nothing_new_takes_the_same_inputs(nights):
    for _ in range(3):
        nights.upload()
        digest = nights.inputs().digest
        nights.update("rejected")
        assert nights.inputs().digest == digest


def test_a_labelled_track_is_never_reserved_or_dropped(nights):
    newest = max(nights.upload())
    labelling.add_labels(nights.installation, {1: {"crop_id": newest, "identity": "Ada"}})
    for _ in range(3):
        assert newest in nights.update("rejected")[0]
        nights.upload()


def test_only_learned_crops_of_other_sites_that_may_train_are_replayed(nights):
    second = nights.upload(batch="second")
    assert nights.inputs().replay_ids == []
    reserved = nights.update()[1]
    nights.upload(50, batch="visitors", use="search")
    batch_admin.set_batch_aside(nights.installation, "first", aside=True)
    nights.upload(batch="elsewhere", site="north")

    chosen = nights.inputs()
    assert set(chosen.replay_ids) == second - reserved <= set(chosen.copied_ids)
    assert {track[0].crop_id for track in chosen.stretches["default"].judged} == reserved
    assert nights.inputs(recipe="spred").replay_ids == nights.inputs(afresh=True).replay_ids == []

    nights.update()
    with nights.installation.database.read() as connection:
        assert releases.trained_on(connection, chosen.replay_ids[:1]) == [2, 3]


def test_the_baseline_moves_only_on_a_sure_gain_and_is_never_pruned(nights):
    baselines = []
    for lower in (-1, -1, 1, -1, -1):
        nights.upload()
        nights.update(lower=lower)
        baseline = nights.inputs().baselines.overall
        baselines.append(baseline and baseline.id)
    assert baselines == [1, 1, None, 4, 4]
    assert retention.prune(reopen(nights.installation, keep_releases=1)) == [1, 2, 3]
