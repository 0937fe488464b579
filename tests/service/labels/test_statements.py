"""Identities follow from the statements that stand, whoever made them and in whatever order."""

import random
from dataclasses import dataclass
from itertools import combinations, count

import pytest
from sqlalchemy import delete, insert

from spred_reid.catalog import pairs as stored_pairs
from spred_reid.catalog import tables
from spred_reid.common.errors import ConflictError
from spred_reid.service.labels import contradictions, identities, labelling, pairs, queue
from spred_reid.service.updates.building import trainer_process
from spred_reid.service.updates.inputs import selection
from spred_reid.trainer.pseudo_labels.constraints import Constraints
from support import delete_crop, stored

ANSWERS = {True: "same", False: "different", None: "unsure"}


def answer(installation, author, first, second, same=True):
    """Answer a question that was handed out before anything could make it moot."""
    question = {"release_id": 1, "first_id": first, "second_id": second, "kind": "join"}
    with installation.database.write() as connection:
        (question_id,) = connection.execute(insert(tables.questions), question).inserted_primary_key
    queue.answer(installation.used_by(author), question_id, ANSWERS[same])


def undo(installation, author):
    queue.undo(installation.used_by(author))


def label(installation, crop_id, name):
    labelling.add_labels(installation, {1: {"crop_id": crop_id, "identity": name}})


def pair(installation, author, first, second, same):
    pairs.add_pairs(installation.used_by(author), {1: {"crop_ids": [first, second], "same": same}})


def people(installation):
    found = {}
    for crop in stored(installation):
        if crop.identity:
            found.setdefault(crop.identity, []).append(crop.crop_id)
    return found


def standing(installation):
    with installation.database.read() as connection:
        return {(-p.second, -p.first): p.same for p in stored_pairs.current(connection)}


def disputed(installation):
    return contradictions.list_contradictions(installation, after=0, limit=100)


@pytest.mark.parametrize("route", ["removal", "null label", "through a stranger"])
def test_a_removed_track_no_longer_trains_as_that_person(installation, route):
    label(installation, 1, "Kim")
    answer(installation, "ann", 1, 2)
    answer(installation, "ann", 2, 3)
    if route == "through a stranger":
        pair(installation, "cy", 1, 4, True)
        pair(installation, "cy", 4, 2, True)
    if route == "null label":
        label(installation, 2, None)
    else:
        identities.remove(installation.used_by("bob"), "default", "Kim", [2])
    inputs = selection.gather(installation, installation.settings)
    told = Constraints.of(trainer_process.describe(installation, inputs))
    first, second, third = told.person_ids[told.track_of][:3]
    assert (people(installation), first == third, first == second) == ({"Kim": [1, 3]}, True, False)


def test_a_split_leaves_no_answer_that_contradicts_it(installation):
    answer(installation, "ann", 1, 2)
    answer(installation, "ann", 2, 3)
    identities.split(installation, "default", "person-1", [3], "Lee")
    assert (people(installation), disputed(installation)) == ({"person-1": [1, 2], "Lee": [3]}, [])


def test_an_undo_leaves_a_colleagues_answer(installation):
    answer(installation, "ann", 1, 2)
    answer(installation, "bob", 2, 3)
    undo(installation, "ann")
    assert people(installation) == {"person-1": [2, 3]}


def test_an_undo_takes_back_what_others_reached_only_through_it(installation):
    label(installation, 1, "Kim")
    answer(installation, "ann", 1, 2)
    answer(installation, "bob", 2, 3)
    undo(installation, "ann")
    assert people(installation) == {"Kim": [1], "person-2": [2, 3]}


@pytest.mark.parametrize("same", [True, False])
def test_an_undo_leaves_a_colleagues_settlement(installation, same):
    label(installation, 1, "Kim")
    label(installation, 2, "Lee" if same else "Kim")
    answer(installation, "ann", 1, 2, same)
    contradictions.settle(installation.used_by("bob"), disputed(installation)[0].id, same=same)
    undo(installation, "ann")
    assert people(installation) == {"Kim": [1, 2] if same else [1]}
    assert standing(installation) == {(1, 2): same}


def test_an_undo_leaves_a_colleagues_rename(installation):
    answer(installation, "ann", 1, 2)
    identities.rename(installation.used_by("bob"), "default", "person-1", "Kim")
    undo(installation, "ann")
    assert people(installation) == {"Kim": [1, 2]}


def test_an_undo_brings_back_the_pair_that_its_answer_overruled(installation):
    pair(installation, "bob", 1, 2, False)
    answer(installation, "ann", 1, 2)
    undo(installation, "ann")
    assert (people(installation), standing(installation)) == ({}, {(1, 2): False})


def test_a_name_that_was_merged_away_is_not_revived(installation):
    for crop_id, name in enumerate(["Kim", "Lee", "Max"], start=1):
        label(installation, crop_id, name)
    identities.merge(installation, "default", "Lee", "Kim")
    for source, target in [("Max", "Lee"), ("Kim", "Lee"), ("Lee", "Max")]:
        with pytest.raises(ConflictError, match="'Lee' was merged into 'Kim'"):
            identities.merge(installation, "default", source, target)
    assert people(installation) == {"Kim": [1, 2], "Max": [3]}


def test_a_person_outlives_the_track_that_held_them_together(installation):
    label(installation, 1, "Kim")
    answer(installation, "ann", 1, 2)
    answer(installation, "ann", 1, 3)
    delete_crop(installation, 1)
    answer(installation, "ann", 3, 4)
    assert people(installation) == {"Kim": [2, 3, 4]}


def test_whoever_an_undo_parts_from_a_held_out_person_is_held_out(installation):
    label(installation, 1, "Kim")
    with installation.database.write() as connection:
        connection.execute(tables.identities.update().values(held_out=True))
    answer(installation, "ann", 1, 2)
    answer(installation, "bob", 2, 3)
    undo(installation, "ann")
    assert identities.show(installation, "default", "person-2").held_out


@dataclass(eq=False)
class Said:
    ends: frozenset[int]
    same: bool | None
    joins: bool = False
    by: str | None = None


class Model:
    """It keeps statements alone, and works every identity out afresh whenever it is asked.

    A name that someone chose is text. An automatic one is a number, which is never compared.
    """

    def __init__(self):
        self.labels, self.log, self.numbers = {}, [], count()

    def standing(self):
        return [
            said
            for place, said in enumerate(self.log)
            if all(s.same == said.same for s in self.log[place:] if s.ends == said.ends)
        ]

    def people(self, labels=None, statements=None):
        """Return each track's name."""
        who, apart = dict(self.labels if labels is None else labels), []
        for said in self.standing() if statements is None else statements:
            names = {who[end] for end in said.ends if end in who}
            chosen = [name for name in names if isinstance(name, str)]
            if said.same is False:
                apart.append(said.ends)
            elif said.joins and said.same:
                differ = any({who.get(end) for end in ends} == names for ends in apart)
                if len(names) < 2 or not (len(chosen) == 2 or differ):
                    name = [*chosen, *names, next(self.numbers)][0]
                    who |= dict.fromkeys([*said.ends, *(t for t in who if who[t] in names)], name)
        return who

    def vouch(self, track):
        who = self.people()
        self.labels |= {other: who[track] for other in who if who[other] == who[track]}
        return who[track]

    def tracks_with(self, track):
        who = self.people()
        return sorted(other for other in who if who[other] == who[track])

    def move(self, tracks, to):
        name = self.people()[to]
        self.labels |= dict.fromkeys(tracks, name if isinstance(name, str) else self.vouch(to))

    def part(self, leaving, new=None):
        rest = set(self.tracks_with(leaving[0])) - set(leaving)
        self.vouch(leaving[0])
        same = {said.ends: None for said in self.standing() if said.same}
        others = {track: name for track, name in self.people().items() if track not in leaving}
        paths = [Said(s.ends, True, True) for s in self.standing() if s.same]
        loosely = self.people(others, [said for said in paths if said.ends.isdisjoint(leaving)])
        back = {track for track in loosely if rest and loosely[track] == loosely[min(rest)]}
        for ends in same:
            outside = ends.difference(leaving)
            if (len(outside) == 1 and outside <= back) or (not outside and new is None):
                self.log.append(Said(ends, None))
        self.labels = {track: name for track, name in self.labels.items() if track not in leaving}
        if new is not None:
            self.labels |= dict.fromkeys(leaving, new)
            self.log += [Said(frozenset([leaving[0], min(rest)]), False)] if rest else []


class Annotators:
    """Each action is taken in the real installation, and stated to the model."""

    def __init__(self, installation, seed):
        self.real, self.model, self.random = installation, Model(), random.Random(seed)
        self.answers = {author: [] for author in ("ann", "bob", "cy")}
        self.names = (f"name {seed}.{number}" for number in count())

    def act(self):
        self.author = self.random.choice(list(self.answers))
        self.caller = self.real.used_by(self.author)
        self.called = {i: name for name, some in people(self.real).items() for i in some}
        actions = [self.answer] * 6 + [self.undo] * 3 + [self.pair, self.label, self.settle]
        if self.called:
            self.track = self.random.choice(list(self.called))
            actions += [self.merge, self.split, self.remove, self.rename]
        self.random.choice(actions)()

    def draw(self):
        same = self.random.choice([True, True, True, False, False, None])
        return *self.random.sample(range(1, 9), 2), same

    def answer(self):
        *ends, same = self.draw()
        answer(self.real, self.author, *ends, same)
        self.model.log.append(Said(frozenset(ends), same, joins=True))
        self.answers[self.author].append(self.model.log[-1])

    def undo(self):
        if self.answers[self.author]:
            undo(self.real, self.author)
            self.model.log.remove(self.answers[self.author].pop())

    def pair(self):
        *ends, same = self.draw()
        pair(self.real, self.author, *ends, same)
        retry = (frozenset(ends), same, self.author)
        if retry not in [(said.ends, said.same, said.by) for said in self.model.standing()]:
            self.model.log.append(Said(frozenset(ends), same, by=self.author))

    def label(self):
        track, like, _ = self.draw()
        if like in self.called:
            label(self.caller, track, self.called[like])
            self.model.move([track], like)
        else:
            label(self.caller, track, name := next(self.names))
            self.model.labels[track] = name

    def settle(self):
        for found in disputed(self.real)[:1]:
            same, (first, second) = self.random.random() < 0.5, (c.crop_id for c in found.crops)
            ids = {i: identities.show(self.real, "default", self.called[i]).id for i in self.called}
            contradictions.settle(self.caller, found.id, same=same)
            if same and found.same:
                automatic = {i: self.called[i].startswith("person-") for i in (first, second)}
                target, source = sorted(automatic, key=lambda i: (automatic[i], ids[i]))
                self.model.move(self.model.tracks_with(source), target)
            elif not same and not found.same:
                self.model.part([second])
            self.model.log.append(Said(frozenset([first, second]), same, joins=True))

    def merge(self):
        if others := [i for i, name in self.called.items() if name != self.called[self.track]]:
            into = self.random.choice(others)
            identities.merge(self.caller, "default", self.called[self.track], self.called[into])
            self.model.move(self.model.tracks_with(self.track), into)

    def some(self):
        tracks = self.model.tracks_with(self.track)
        return self.random.sample(tracks, self.random.randint(1, min(2, len(tracks))))

    def split(self):
        leaving, name = self.some(), self.random.choice([None, next(self.names)])
        identities.split(self.caller, "default", self.called[self.track], leaving, name)
        self.model.part(leaving, name or next(self.model.numbers))

    def remove(self):
        identities.remove(self.caller, "default", self.called[self.track], leaving := self.some())
        self.model.part(leaving)

    def rename(self):
        identities.rename(self.caller, "default", self.called[self.track], new := next(self.names))
        old = self.model.people()[self.track]
        old = old if isinstance(old, str) else self.model.vouch(self.track)
        self.model.labels = {t: new if who == old else who for t, who in self.model.labels.items()}

    def check(self):
        who = self.model.people()
        assert {
            tuple(tracks): None if name.startswith("person-") else name
            for name, tracks in people(self.real).items()
        } == {
            tuple(self.model.tracks_with(track)): name if isinstance(name, str) else None
            for track, name in who.items()
        }
        said = {tuple(sorted(s.ends)): s.same for s in self.model.standing() if s.same is not None}
        assert standing(self.real) == said
        assert sorted(
            tuple(sorted(crop.crop_id for crop in found.crops)) for found in disputed(self.real)
        ) == [
            (a, b)
            for a, b in combinations(sorted(who), 2)
            if said.get((a, b)) == (who[a] != who[b])
        ]


def test_identities_are_one_function_of_the_standing_statements(installation):
    for seed in range(12):
        with installation.database.write() as connection:
            for table in (tables.questions, tables.pairs, tables.labels):
                connection.execute(delete(table))
        annotators = Annotators(installation, seed)
        for _ in range(40):
            annotators.act()
            annotators.check()
