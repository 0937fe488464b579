from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import delete

from spred_reid.catalog import pairs, questions, tables
from spred_reid.common.errors import ConflictError
from spred_reid.service.crops import browse
from spred_reid.service.labels import contradictions, identities, labelling, queue
from spred_reid.service.updates.building import trainer_process
from spred_reid.service.updates.inputs import selection

CROPS = range(1, 9)


def pose(installation, *ends):
    with installation.database.write() as connection:
        questions.replace(connection, 1, [(a, b, "join") for a, b in ends])


def waiting(installation, annotator="ann", limit=100):
    return queue.queue(installation.used_by(annotator), limit).questions


def say(installation, **answers):
    """Pose all of the pairs, and only then answer them, as a page that looks ahead does."""
    told = [(ends, answer) for answer, some in answers.items() for ends in some]
    pose(installation, *(ends for ends, _ in told))
    for asked, (_, answer) in zip(waiting(installation), told, strict=True):
        queue.answer(installation.used_by("ann"), asked.id, answer)


def people(installation):
    found = {}
    for crop in browse.describe(installation, CROPS):
        if crop.identity:
            found.setdefault(crop.identity, []).append(crop.crop_id)
    return found


def name(installation, **crop_ids):
    rows = [{"crop_id": i, "identity": who} for who, some in crop_ids.items() for i in some]
    labelling.add_labels(installation, dict(enumerate(rows)))


def disputed(installation):
    return contradictions.list_contradictions(installation, after=0, limit=10)


def test_answers_make_identities_and_a_chosen_name_wins(installation):
    name(installation, Kim=[5])
    say(
        installation,
        same=[(1, 2), (3, 4), (2, 3), (6, 7), (6, 5)],
        different=[(1, 8)],
        unsure=[(7, 8)],
    )
    assert people(installation) == {"person-2": [1, 2, 3, 4], "Kim": [5, 6, 7]}
    assert (disputed(installation), queue.queue(installation.used_by("ann"), 1).answered) == ([], 7)


def test_what_follows_from_other_answers_is_not_asked(installation):
    say(installation, same=[(1, 2), (2, 3), (4, 5)], different=[(3, 4)], unsure=[(6, 7)])
    pose(installation, (1, 3), (1, 5), (7, 6), (1, 8))
    assert [[side.crop.crop_id for side in asked.sides] for asked in waiting(installation)] == [
        [1, 8]
    ]


def test_a_question_that_is_withdrawn_while_it_is_on_screen_still_takes_its_answer(installation):
    pose(installation, (1, 2), (2, 3), (1, 3))
    ann, (first, second, third) = installation.used_by("ann"), waiting(installation)
    for asked in (first, second):
        queue.answer(ann, asked.id, "same")
    assert (waiting(installation), queue.queue(ann, 1).open) == ([], 0)
    queue.answer(ann, third.id, "different")
    assert (queue.queue(ann, 1).answered, len(disputed(installation))) == (3, 1)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    told=st.dictionaries(
        st.frozensets(st.sampled_from(CROPS[:6]), min_size=2, max_size=2),
        st.sampled_from(["same", "same", "different", "unsure"]),
        max_size=8,
    )
)
def test_each_undo_restores_what_was_before_its_answer(installation, told):
    def state():
        with installation.database.read() as connection:
            return people(installation), pairs.current(connection)

    with installation.database.write() as connection:
        for table in (tables.questions, tables.pairs, tables.labels):
            connection.execute(delete(table))
    name(installation, Kim=[1])
    pose(installation, *told)
    steps = []
    for asked, answer in zip(waiting(installation), told.values(), strict=True):
        steps.append((asked.id, state()))
        queue.answer(installation.used_by("ann"), asked.id, answer)
    for question_id, before in reversed(steps):
        assert (queue.undo(installation.used_by("ann")).id, state()) == (question_id, before)
    assert len(waiting(installation)) == len(told)
    with pytest.raises(ConflictError, match="no answer to undo"):
        queue.undo(installation.used_by("ann"))


def test_two_annotators_never_get_one_question(installation, monkeypatch):
    pose(installation, *((a, b) for a in CROPS for b in CROPS if a < b))
    with ThreadPoolExecutor(4) as pool:
        dealt = list(pool.map(lambda who: [q.id for q in waiting(installation, who, 7)], "abcd"))
    assert len({question for hand in dealt for question in hand}) == 28
    assert (waiting(installation, "late"), [q.id for q in waiting(installation, "a")]) == (
        [],
        dealt[0],
    )

    monkeypatch.setattr(questions, "ASSIGNED_FOR", timedelta(0))
    assert len(waiting(installation, "late")) == 28
    with pytest.raises(ConflictError, match="gone to another"):
        queue.answer(installation.used_by("a"), dealt[0][0], "same")


def test_an_answer_may_be_sent_twice_but_not_changed(installation):
    pose(installation, (1, 2))
    (asked,) = waiting(installation)
    for _ in range(2):
        queue.answer(installation.used_by("ann"), asked.id, "same")
    with pytest.raises(ConflictError, match="Undo"):
        queue.answer(installation.used_by("ann"), asked.id, "different")
    assert people(installation) == {"person-1": [1, 2]}


@pytest.mark.parametrize(
    ("said", "truth", "outcome"),
    [
        ("same", True, {"Kim": [1, 2]}),
        ("same", False, {"Kim": [1], "Lee": [2]}),
        ("different", True, {"Kim": [1, 2]}),
        ("different", False, {"Kim": [1]}),
    ],
)
def test_a_contradiction_is_shown_and_settled_either_way(installation, said, truth, outcome):
    pose(installation, (1, 2))
    (asked,) = waiting(installation)
    name(installation, **{"Kim": [1], "Lee": [2]} if said == "same" else {"Kim": [1, 2]})
    queue.answer(installation.used_by("ann"), asked.id, said)
    (found,) = disputed(installation)
    contradictions.settle(installation, found.id, same=truth)
    assert (people(installation), disputed(installation)) == (outcome, [])


def test_being_held_out_survives_renaming_merging_and_splitting(installation):
    name(installation, **{f"p{n}": [n] for n in CROPS})
    listed = identities.list_identities(installation, site=None, containing="", after=0, limit=10)
    held, trained = (next(p for p in listed if p.held_out == wanted) for wanted in (True, False))
    assert identities.rename(installation.used_by("x"), "default", held.name, "a/%b").held_out
    assert identities.merge(installation.used_by("x"), "default", "a/%b", trained.name).held_out
    assert identities.split(
        installation.used_by("x"), "default", trained.name, held.sample_crop_ids, None
    ).held_out
    assert [need.have for need in queue.needs(installation) if need.purpose == "gates"] == [0]


def test_an_identity_is_mended_and_keeps_its_history(installation):
    name(installation, Kim=[1, 2, 3], Lee=[4], kim_2=[5])
    with pytest.raises(ConflictError, match="already called"):
        identities.rename(installation.used_by("a"), "default", "Kim", "Lee")
    with pytest.raises(ConflictError, match="Crop 4"):
        identities.remove(installation.used_by("a"), "default", "Kim", [3, 4])
    identities.merge(installation.used_by("a"), "default", "Lee", "Kim")
    identities.rename(installation.used_by("b"), "default", "Kim", "Lee")
    identities.split(installation.used_by("c"), "default", "Lee", [2], "Max")
    who = identities.remove(installation.used_by("d"), "default", "Lee", [3])
    assert people(installation) == {"Lee": [1, 4], "Max": [2], "kim_2": [5]}
    assert [(change.cause, change.author, change.crop_id) for change in who.history[:4]] == [
        ("removal", "d", 3),
        ("split", "c", 2),
        ("rename", "b", None),
        ("merge", "a", 4),
    ]
    for containing, found in {"": ["Lee", "kim_2", "Max"], "_": ["kim_2"], "LE": ["Lee"]}.items():
        listed = identities.list_identities(
            installation, site=None, containing=containing, after=0, limit=9
        )
        assert [person.name for person in listed] == found


def test_the_trainer_is_told_which_names_are_automatic_and_what_a_split_parted(installation):
    say(installation, same=[(1, 2), (2, 3)])
    name(installation, ida=[4, 5])
    first = browse.describe(installation, [1])[0].identity
    identities.split(installation.used_by("x"), "default", first, [3], None)
    job = trainer_process.describe(
        installation, selection.gather(installation, installation.settings)
    )
    assert np.isin(job.person_ids, job.unnamed_ids).tolist() == [True] * 3 + [False] * 5
    assert [set(pair) for pair in job.different_tracks] == [{job.track_ids[0], job.track_ids[2]}]
