"""What people say of who is who. Every statement is recorded here, and its effects follow.

A statement either gives tracks an identity, or is a pair. `grouping` turns those that stand into
people, so withdrawing one never disturbs what another says.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from spred_reid.catalog import identities, labels, pairs
from spred_reid.catalog.grouping import Link, Name, group
from spred_reid.catalog.identities import Identity
from spred_reid.catalog.labels import Why
from spred_reid.catalog.reconciling import reconcile, surroundings


def label(
    connection: Connection,
    said: Sequence[tuple[int, str | None]],
    why: Why,
    *,
    overrule: bool = True,
) -> set[int]:
    """Record (crop id, identity) statements, and return the ids of the crops that exist.

    None takes a track out of its identity. Without `overrule`, a track that has ever been labelled
    is left as it is.
    """
    found = labels.standing(connection, {crop_id for crop_id, _ in said})
    latest = {track.key: (track, who) for crop_id, who in said if (track := found.get(crop_id))}
    wanted = [(track, who) for track, who in latest.values() if overrule or not track.label_id]
    leaving = defaultdict(list)
    for track, who in wanted:
        if who is None and track.identity_id:
            leaving[track.identity_id].append(track.crop_id)
    for identity_id, crop_ids in leaving.items():
        _cut_loose(connection, identity_id, crop_ids, why, together=False)
    unsettled = labels.give(connection, wanted, why)
    # A track that is in no pair affects no other, which keeps a large import quick.
    touching = pairs.touching(connection, [track.key for track, _ in wanted])
    unsettled |= {crop_id for pair in touching for crop_id in pair.crop_ids}
    reconcile(connection, unsettled, Why(why.author, "answer"))
    return set(found)


def pair(connection: Connection, said: Sequence[tuple[int, int, bool | None]], why: Why) -> None:
    """Record (crop id, crop id, same) statements. Only an answer or a settlement joins tracks."""
    pairs.append(connection, said, why)
    crop_ids = {crop_id for first, second, _ in said for crop_id in (first, second)}
    reconcile(connection, crop_ids, Why(why.author, "answer"))


def undo(connection: Connection, pair_id: int, author: str) -> None:
    """Leave things as they would be if that pair had never been recorded."""
    reconcile(connection, pairs.undo(connection, pair_id, author), Why(author, "undo"))


def rename(connection: Connection, identity: Identity, name: str, author: str) -> None:
    """To name someone whom answers put together says that those tracks show that person."""
    if identity.automatic and name != identity.name:
        labels.vouch(connection, [identity.id])
    identities.rename(connection, identity, name, author)


def merge(connection: Connection, source: Identity, target: Identity, why: Why) -> None:
    """Whoever the gates have judged by must never train, so either being held out holds both."""
    if source.held_out:
        identities.hold_out(connection, [target.id])
    moving = identities.members(connection, [source.id])[source.id]
    label(connection, [(crop_id, target.name) for crop_id, _ in moving], why)


def split(
    connection: Connection, source: Identity, crop_ids: Sequence[int], name: str | None, author: str
) -> None:
    """Give some crops' tracks to a new identity, which is named automatically unless `name`."""
    why = Why(author, "split")
    name = identities.add(connection, source.site_id, name, held_out=source.held_out)
    rest = _cut_loose(connection, source.id, crop_ids, why, together=True)
    label(connection, [(crop_id, name) for crop_id in crop_ids], why)
    if rest:  # An automatic name alone would not tell the two apart.
        pair(connection, [(crop_ids[0], min(rest), False)], why)


def _cut_loose(
    connection: Connection, identity_id: int, crop_ids: Collection[int], why: Why, *, together: bool
) -> list[int]:
    """Withdraw the *same* pairs that would bring leaving tracks back, in labels or in training.

    Those among the leaving tracks stay if they leave `together`. The tracks that remain keep their
    identity, however they came by it. Return a crop of each of those.
    """
    labels.vouch(connection, [identity_id])
    leaving = {track.key for track in labels.standing(connection, crop_ids).values()}
    tracks, said = surroundings(connection, crop_ids)
    others = {
        key: Name(track.automatic, track.identity_id) if track.identity_id else None
        for key, track in tracks.items()
        if key not in leaving
    }
    people = group(others, (Link(pair.low, pair.high, same=True) for pair in said if pair.same))
    rest = [key for key in others if tracks[key].identity_id == identity_id]
    severed = (people[rest[0]].tracks if rest else set()) | (set() if together else leaving)
    cut = [
        (*pair.crop_ids, None)
        for pair in said
        for near, far in ((pair.low, pair.high), (pair.high, pair.low))
        if pair.same and near in leaving and far in severed
    ]
    pairs.append(connection, cut, why)
    return [tracks[key].crop_id for key in rest]
