"""Bring stored labels into line with the statements that stand, around the tracks that changed."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import Connection

from spred_reid.catalog import identities, labels, pairs
from spred_reid.catalog.grouping import Link, Person, group
from spred_reid.catalog.labels import Standing, Why


class Surroundings(NamedTuple):
    tracks: dict[int, Standing]
    """By track key."""
    said: list[pairs.Statement]
    """The standing pairs that touch them, oldest first."""


def surroundings(connection: Connection, crop_ids: Collection[int]) -> Surroundings:
    """Return all that these crops reach by sharing an identity or a *same* pair.

    No statement about any other track can change who these are, so the rule needs no more.
    """
    tracks, said, people = dict[int, Standing](), set[pairs.Statement](), set[int]()
    while crop_ids:
        found = labels.standing(connection, crop_ids).values()
        new = {track.key: track for track in found if track.key not in tracks}
        touching = pairs.touching(connection, new)
        met = {who for t in new.values() for who in (t.identity_id, t.stated_id) if who} - people
        crop_ids = {end for pair in touching if pair.same for end in pair.crop_ids}
        crop_ids |= labels.crops_of(connection, met)
        tracks |= new
        said.update(touching)
        people |= met
    return Surroundings(tracks, sorted(said, key=lambda pair: pair.id))


def reconcile(connection: Connection, crop_ids: Collection[int], why: Why) -> None:
    """Relabel whatever follows from a change to the statements about these crops."""
    tracks, said = surroundings(connection, crop_ids)
    links = (Link(p.low, p.high, p.same) for p in said if p.same is False or (p.same and p.joins))
    people = group({key: track.stated for key, track in tracks.items()}, links)
    ids = _identity_ids(connection, dict.fromkeys(people.values()), tracks)
    outcome = ((track, ids.get(people[key])) for key, track in tracks.items())
    moves = [(track, who) for track, who in outcome if who != track.identity_id]
    labels.write(connection, [(track, who, track.stated_id) for track, who in moves], why)
    identities.hold_out(connection, {who for track, who in moves if who and track.held_out})


def _identity_ids(
    connection: Connection, people: Iterable[Person], tracks: dict[int, Standing]
) -> dict[Person, int]:
    """Someone whom nobody named keeps their automatic name, or gets back one that they had."""
    people = [person for person in people if person.has_identity]
    ids = {person: person.name.identity_id for person in people if person.name}
    unnamed = {key: person for person in people if not person.name for key in person.tracks}
    present = [t for key in unnamed if (t := tracks[key]).automatic]
    present.sort(key=lambda track: (track.identity_id, track.label_id))
    candidates = [(track.key, track.identity_id) for track in present]
    candidates += labels.vacant_names(connection, [tracks[key] for key in unnamed])
    taken = {track.stated_id for track in tracks.values()}
    for key, identity_id in candidates:
        if identity_id and identity_id not in taken and unnamed[key] not in ids:
            ids[unnamed[key]] = identity_id
            taken.add(identity_id)
    for key, person in unnamed.items():
        if person not in ids:
            ids[person] = identities.add_unnamed(connection, tracks[key].site_id)
    return ids
