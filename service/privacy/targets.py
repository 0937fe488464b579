"""Say what an erasure is asked to remove, and work out which crops that comes to."""

from collections.abc import Collection
from itertools import batched
from typing import NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from spred_reid.catalog import batches, cameras, crop_sets, crops, identities
from spred_reid.catalog.batches import DEFAULT_SITE
from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.catalog.identities import Identity
from spred_reid.common import names
from spred_reid.common.errors import InvalidInputError, NotFoundError
from spred_reid.service.crops.browse import CropId

# Each kind of target, and the fields that apply to it. A batch comes last, because beside a
# track it only says which track is meant.
_APPLIES = {
    "crop_ids": ("whole_tracks", "whole_person"),
    "identity": ("site",),
    "track": ("site", "batch", "camera"),
    "batch": ("site", "camera"),
}
_MOST_LISTED = 10


class Target(BaseModel, extra="forbid"):
    """Name some crops, a track, an identity or a batch. A field that does not apply is refused."""

    crop_ids: list[CropId] | None = Field(None, max_length=10_000)
    whole_tracks: bool = False
    """With `crop_ids`, also erase their tracks and any copies of those pictures."""
    whole_person: bool = False
    """Like `whole_tracks`, and also erase the whole identity that the crops are labelled with."""
    track: str | None = None
    identity: str | None = None
    batch: str | None = None
    site: str | None = None
    """The site of a track, an identity or a batch."""
    camera: str | None = None
    """Narrow a track or a batch down to one camera."""
    case: str | None = None
    reason: str | None = None


class Selection(NamedTuple):
    crop_ids: set[int]
    identity: Identity | None = None
    """The identity whose name is erased too."""


def resolve(connection: Connection, target: Target) -> Selection:
    _check_fields(target)
    # An empty name is refused here. It often comes from a script's unset variable, and to
    # ignore it would widen the erasure.
    track, identity, batch, site, camera = (
        None if (text := getattr(target, field)) is None else names.clean(text, field)
        for field in ("track", "identity", "batch", "site", "camera")
    )
    if identity:
        return _identity(connection, identities.get(connection, site or DEFAULT_SITE, identity))
    if track:
        return _track(connection, track, site, batch, camera)
    if batch:
        return _batch(connection, batch, site, camera)
    return _crops(connection, target)


def _check_fields(target: Target) -> None:
    given = target.model_dump(exclude_defaults=True, exclude={"case", "reason"}).keys()
    kinds = [kind for kind in _APPLIES if kind in given]
    if not kinds or set(kinds[1:]) - {"batch"}:
        raise InvalidInputError("Name one thing to erase: crops, a track, an identity or a batch.")
    kind = kinds[0]
    if stray := sorted(given - {kind, *_APPLIES[kind]}):
        raise InvalidInputError(
            f"`{stray[0]}` does not apply to an erasure by `{kind}`, which takes only "
            f"{', '.join(f'`{field}`' for field in _APPLIES[kind])}. Nothing was erased. "
            "Leave it out, or name another target."
        )


def _crops(connection: Connection, target: Target) -> Selection:
    if not target.crop_ids:
        raise InvalidInputError("The list of crops is empty. Name at least one.")
    people = set()
    for chunk in batched(target.crop_ids, PER_STATEMENT):
        found = crops.describe(connection, chunk)
        for crop_id in set(chunk) - found.keys():
            raise crops.not_found(crop_id)
        people |= {(crop.site, crop.identity) for crop in found.values() if crop.identity}
    if not (target.whole_tracks or target.whole_person):
        return Selection(set(target.crop_ids))
    chosen = _with_copies(connection, crop_sets.with_their_tracks(connection, target.crop_ids))
    if not (target.whole_person and people):
        return Selection(chosen)
    if len(people) > 1:
        listed = ", ".join(repr(name) for _, name in sorted(people)[:_MOST_LISTED])
        raise InvalidInputError(
            f"These crops are labelled as {len(people)} people: {listed}. Erase one at a time."
        )
    theirs = _identity(connection, identities.get(connection, *people.pop()))
    return Selection(chosen | theirs.crop_ids, theirs.identity)


def _identity(connection: Connection, who: Identity) -> Selection:
    theirs = crop_sets.of_identities(connection, [who.id])
    if not theirs and (heir := crop_sets.merged_into(connection, who.id)):
        raise InvalidInputError(
            f"{who.name!r} was merged into {heir!r}, who now has their crops. Nothing was erased. "
            f"Erase {heir!r}; or if they are two people, split them first."
        )
    return Selection(_with_copies(connection, theirs), who)


def _track(
    connection: Connection, name: str, site: str | None, batch: str | None, camera: str | None
) -> Selection:
    camera_ids = cameras.matching(connection, [site] if site else [], [camera] if camera else [])
    batch_id = batches.get(connection, batch, site).id if batch else None
    found = crop_sets.tracks_named(connection, name, batch_id, camera_ids)
    if not found:
        raise NotFoundError(f"There is no track {name!r} there. A search result shows its own.")
    if len(found) > 1:
        listed = "; ".join(
            f"crop {crop.crop_id} (batch {crop.batch!r}, camera {crop.camera!r}, "
            f"{f'{crop.captured_at:%Y-%m-%d %H:%M %Z}' if crop.captured_at else 'undated'})"
            for _, crop in sorted(crops.describe(connection, found[:_MOST_LISTED]).items())
        )
        raise InvalidInputError(
            f"{len(found)} tracks are called {name!r}, and may show different people. They begin "
            f"with {listed}{'; and more' if found[_MOST_LISTED:] else ''}. Pick one by its crop: "
            "`--crop ID --whole-tracks`, or `crop_ids` with `whole_tracks`."
        )
    return Selection(crop_sets.with_their_tracks(connection, found))


def _batch(connection: Connection, name: str, site: str | None, camera: str | None) -> Selection:
    batch = batches.get(connection, name, site)
    if camera is None:
        return Selection(crop_sets.of_batch(connection, batch.id))
    camera_ids = cameras.matching(connection, [batch.site], [camera])
    if not (found := crop_sets.of_batch(connection, batch.id, camera_ids)):
        raise NotFoundError(
            f"The batch {name!r} has no crop from a camera {camera!r}. GET /cameras lists them."
        )
    return Selection(found)


def _with_copies(connection: Connection, crop_ids: Collection[int]) -> set[int]:
    return {*crop_ids, *crop_sets.copies(connection, list(crop_ids))}
