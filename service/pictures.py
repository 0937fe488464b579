"""Stored images: reading them, and making sure that deleted ones are gone."""

from collections.abc import Sequence

from spred_reid.catalog import crops, packs
from spred_reid.catalog.errors import ReidError
from spred_reid.service.installation import Installation


def crop_images(installation: Installation, crop_ids: Sequence[int]) -> dict[int, bytes]:
    """The bytes as uploaded, of those crops that have not been deleted."""
    found: dict[int, bytes] = {}
    tried: dict[int, packs.Place] = {}
    while crop_ids:
        with installation.database.read() as connection:
            places = packs.locate(connection, crop_ids)
        # A pack that has just been written anew is found on the next turn.
        for crop_id, place in places.items() & tried.items():
            raise ReidError(
                f"The image of crop {crop_id} has gone from the store. "
                f"Put {installation.blobs.place}/{place.blob} back, or DELETE /crops/{crop_id}."
            )
        found |= packs.read(installation.blobs, places)
        crop_ids, tried = list(places.keys() - found), places
    return found


def crop_image(installation: Installation, crop_id: int) -> bytes:
    if data := crop_images(installation, [crop_id]).get(crop_id):
        return data
    raise crops.not_found(crop_id)


def sweep(installation: Installation) -> None:
    """Rid the packs of deleted crops' images, including any that a crash left behind."""
    database = installation.database
    with database.read() as connection:
        if not packs.stale(connection):
            return
    with database.lock("sweep"), database.read() as connection:
        while stale := packs.stale(connection):
            for key in stale:
                _repack(installation, key)


def _repack(installation: Installation, key: str) -> None:
    database, blobs = installation.database, installation.blobs
    with database.read() as connection:
        staying = packs.contents(connection, key)
    # If the pack is lost there is nothing to move, and its crops go on naming it.
    if images := packs.read(blobs, staying):
        places = dict(zip(images, packs.write(blobs, list(images.values())), strict=True))
        with database.write() as connection:
            if packs.contents(connection, key) != staying:  # another was deleted meanwhile
                packs.mark_stale(connection, {place.blob for place in places.values()})
            packs.relocate(connection, places)
    blobs.delete(key)
    with database.write() as connection:
        packs.forget(connection, key)
