"""What an erasure is asked to remove, and which crops that comes to."""

from itertools import batched

from pydantic import BaseModel, Field
from sqlalchemy import Connection

from spred_reid.catalog import batches, crop_sets, crops, deletion, identities
from spred_reid.catalog.batches import DEFAULT_SITE
from spred_reid.catalog.database import PER_STATEMENT
from spred_reid.common import names
from spred_reid.common.errors import InvalidInputError, NotFoundError
from spred_reid.service.crops.browse import CropId


class Target(BaseModel):
    """One of crops, a track, an identity or a batch. The other names narrow a track down."""

    crop_ids: list[CropId] = Field([], max_length=10_000)
    whole_tracks: bool = False
    """Erase the crops as a person: with their tracks, and any copies of those pictures."""
    track: str | None = None
    identity: str | None = None
    batch: str | None = None
    site: str | None = None
    camera: str | None = None
    case: str | None = None
    reason: str | None = None


def resolve(connection: Connection, target: Target) -> tuple[set[int], list[bytes]]:
    """The crops, and the hash of a name if one goes too."""
    track, identity, batch, site, camera = (
        text and names.clean(text, "name")
        for text in (target.track, target.identity, target.batch, target.site, target.camera)
    )
    if sum(map(bool, [target.crop_ids, track, identity, batch and not track])) != 1:
        raise InvalidInputError("Name one thing to erase: crops, a track, an identity or a batch.")
    if track:
        found = crop_sets.tracks_named(connection, track, site, batch, camera)
        if not found:
            raise NotFoundError(
                f"There is no track {track!r} there. A search result shows its own."
            )
        if len(found) > 1:
            raise InvalidInputError(
                f"{len(found)} tracks are called {track!r}. Give batch and camera."
            )
        return set(*found.values()), []
    if batch:
        named = batches.get(connection, batch)
        batches.find_alike(connection, batch, site, None)
        return crop_sets.of_batch(connection, named.id), []
    if identity:
        who = identities.get(connection, site or DEFAULT_SITE, identity)
        theirs = crop_sets.of_identity(connection, who.id)
        return theirs | crop_sets.copies(connection, list(theirs)), [
            deletion.name_hash(who.site, who.name)
        ]
    for chunk in batched(target.crop_ids, PER_STATEMENT):
        for crop_id in set(chunk) - crops.describe(connection, chunk).keys():
            raise crops.not_found(crop_id)
    if not target.whole_tracks:
        return set(target.crop_ids), []
    theirs = crop_sets.with_their_tracks(connection, target.crop_ids)
    return theirs | crop_sets.copies(connection, list(theirs)), []
