"""A release that nothing else can judge is decided by the annotation queue."""

import pytest

from spred_reid.service.labels import queue
from spred_reid.service.releases import promotion, reports
from spred_reid.service.updates import decisions, requests, runner
from support import damage_candidates, put_manifest, rows_of, run_update

pytestmark = pytest.mark.slow


@pytest.fixture
def answer_queue(trained, station, tmp_path, monkeypatch):
    """Upload a site with no times or labels, and give a function that answers truthfully."""
    rows = rows_of(station / "train.csv")
    person = {row["file"]: number // 6 for number, row in enumerate(rows)}
    (tmp_path / "crops").symlink_to(station / "crops")
    manifest = tmp_path / "undated.csv"
    manifest.write_text("file,camera\n" + "".join(f"{r['file']},{r['camera']}\n" for r in rows))
    put_manifest(trained, manifest, batch="station", site="station", use="train")
    monkeypatch.setattr(
        requests, "start", lambda on, options: runner.run(on, requests.enqueue(on, options))
    )

    def answer(release_id):
        for _ in range(100):
            (question,) = queue.queue(trained, 1).questions
            one, other = (person[side.crop.file] for side in question.sides)
            queue.answer(trained, question.id, "same" if one == other else "different")
            decisions.reconsider(trained)
            if (release := reports.show(trained, release_id)).verdict != "unproven":
                return release
        return pytest.fail("A hundred answers did not decide.")

    return answer


def test_answers_make_a_better_release_live_and_only_once(trained, answer_queue):
    waiting = run_update(trained, iterations=150)
    assert waiting.outcome == "unproven"
    assert "annotation queue" in waiting.summary

    assert answer_queue(waiting.release).live
    assert "annotators answered" in requests.show(trained, waiting.id + 1).summary

    promotion.rollback(trained)
    decisions.reconsider(trained)
    with trained.database.read() as connection:
        assert decisions.decided(connection) is None
    assert reports.show(trained, 1).live


def test_answers_reject_a_damaged_release(trained, answer_queue, monkeypatch):
    damage_candidates(monkeypatch)
    release = answer_queue(run_update(trained, iterations=4).release)
    assert (release.verdict, release.live) == ("rejected", False)
