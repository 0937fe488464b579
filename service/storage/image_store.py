"""Stored images: reading them, and making sure that deleted ones are gone."""

from collections.abc import Sequence
from itertools import batched

import structlog
from PIL import Image

from spred_reid.catalog import crops, packs
from spred_reid.catalog.packs import Place
from spred_reid.common import errors
from spred_reid.common.errors import InvalidInputError, ReidError
from spred_reid.common.progress import Meter, Report
from spred_reid.formats.records import Entry, File
from spred_reid.indexer import images
from spred_reid.service.installation import Installation


def crop_images(installation: Installation, crop_ids: Sequence[int]) -> dict[int, bytes]:
    """Return the images, as uploaded, of those crops that have not been deleted.

    One that is missing or fails its checksum is marked, and passed over until it is whole again.
    """
    found: dict[int, bytes] = {}
    tried: dict[int, packs.Stored] = {}
    while crop_ids:
        with installation.database.read() as connection:
            stored = packs.locate(connection, crop_ids)
        # A pack that has just been written anew is found on the next turn.
        lost = {crop_id: at for crop_id, at in stored.items() if at == tried.get(crop_id)}
        tried = {crop_id: at for crop_id, at in stored.items() if crop_id not in lost}
        whole = packs.read(installation.blobs, tried)
        _mark(installation, [i for i, at in lost.items() if not at.damaged], damaged=True)
        _mark(installation, [i for i in whole if tried[i].damaged], damaged=False)
        found |= whole
        crop_ids = list(tried.keys() - whole)
    return found


def crop_image(installation: Installation, crop_id: int) -> bytes:
    if data := crop_images(installation, [crop_id]).get(crop_id):
        return data
    with installation.database.read() as connection:
        if stored := packs.locate(connection, [crop_id]).get(crop_id):
            raise ReidError(
                f"The image of crop {crop_id}, in {installation.blobs.place}/{stored.blob}, is "
                "missing or damaged. Run `spred-reid restore BACKUP --files-only`, ingest it "
                "again, or erase the crop."
            )
    raise crops.not_found(crop_id)


def find_damaged(installation: Installation, report: Report) -> Sequence[int]:
    """Read every image, and return the crops whose images are missing or damaged."""
    with installation.database.read() as connection:
        crop_ids = packs.every_crop(connection)
    meter = Meter(report, "Checking images", len(crop_ids))
    for chunk in batched(crop_ids, 500):
        crop_images(installation, chunk)
        meter.advance(len(chunk))
    with installation.database.read() as connection:
        return packs.damaged(connection)


def write_pack(installation: Installation, images: Sequence[bytes]) -> list[Place]:
    """Store images in a new pack, which the transaction that refers to it must `packs.claim`.

    It is noted before it is written, so that no crash can leave images that nothing knows of.
    """
    if not images:
        return []
    key = installation.blobs.new_key("crops")
    with installation.stores.before_storing() as connection:
        packs.reserve(connection, key)
    return packs.write(installation.blobs, key, images)


def sweep(installation: Installation, *, wait: bool = True) -> None:
    """Rid the store of deleted crops' images, including any that a crash left behind."""
    database = installation.database
    with database.read() as connection:
        if not packs.stale(connection):
            return
    with database.lock("sweep", wait=wait) as got, database.read() as connection:
        while got and (stale := packs.stale(connection)):
            installation.stores.require_files()
            for key in stale:
                _repack(installation, key)


def _repack(installation: Installation, key: str) -> None:
    database = installation.database
    with database.read() as connection:
        staying = packs.contents(connection, key)
    images = packs.read(installation.blobs, staying)
    places = write_pack(installation, list(images.values()))
    _mark(installation, list(staying.keys() - images), damaged=True)
    if places:
        with database.write() as connection:
            # If another crop was deleted meanwhile, the new pack holds it too.
            unchanged = packs.contents(connection, key).keys() == staying.keys()
            if not packs.claim(connection, places, whole=unchanged):
                return
            packs.relocate(connection, dict(zip(images, places, strict=True)), key)
    installation.blobs.delete(key)
    with database.write() as connection:
        packs.forget(connection, key)


def _mark(installation: Installation, crop_ids: Sequence[int], *, damaged: bool) -> None:
    if crop_ids:
        with installation.database.write() as connection:
            packs.mark_damaged(connection, crop_ids, damaged=damaged)
        if damaged:
            structlog.get_logger().warning("images are missing or damaged", crops=crop_ids)


def read_image(entry: Entry) -> bytes:
    """Return an entry's bytes, and refuse them unless they are a whole image."""
    data = entry.read(images.MAX_BYTES + 1)
    try:
        images.check(data)
    except errors.BadImageError as error:
        raise InvalidInputError(f"Cannot use {entry.file}: {error}.") from error
    return data


def read_frame(file: File) -> Image.Image:
    try:
        return images.decode(file.read(images.MAX_BYTES + 1))
    except errors.BadImageError as error:
        raise InvalidInputError(f"Cannot use {file.name}: {error}.") from error
