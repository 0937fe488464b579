"""The one rule by which standing statements make tracks into people."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Name(NamedTuple):
    """An identity that someone gave a track. Of two that meet, the lesser is kept."""

    automatic: bool
    identity_id: int


class Link(NamedTuple):
    """Two tracks that are to be joined, or else kept apart."""

    first: int
    second: int
    same: bool


@dataclass(eq=False)
class Person:
    tracks: set[int]
    name: Name | None = None
    """None if answers alone make this person."""
    others: set[int] = field(default_factory=set)
    """The tracks that are said to show someone else."""

    @property
    def has_identity(self) -> bool:
        return self.name is not None or len(self.tracks) > 1

    def differs_from(self, other: Person) -> bool:
        chosen = all(name and not name.automatic for name in (self.name, other.name))
        return chosen or not self.others.isdisjoint(other.tracks)


def group(named: Mapping[int, Name | None], links: Iterable[Link]) -> dict[int, Person]:
    """Return the person whom each track of `named` shows. Links to other tracks are passed over.

    Tracks with one name are one person. The links then apply in order. A *same* link joins two
    people, unless both have an identity and either their chosen names or an earlier link tell them
    apart. Such a link is left standing, as a contradiction for someone to settle.
    """
    by_name = {name: Person(set(), name) for name in named.values() if name}
    people = {track: by_name[name] if name else Person(set()) for track, name in named.items()}
    for track, person in people.items():
        person.tracks.add(track)
    for first, second, same in links:
        one, other = people.get(first), people.get(second)
        if one is None or other is None or one is other:
            continue
        if not same:
            one.others.add(second)
            other.others.add(first)
        elif not (one.has_identity and other.has_identity and one.differs_from(other)):
            small, large = sorted((one, other), key=lambda person: len(person.tracks))
            large.name = min(filter(None, (one.name, other.name)), default=None)
            large.tracks |= small.tracks
            large.others |= small.others
            people.update(dict.fromkeys(small.tracks, large))
    return people
