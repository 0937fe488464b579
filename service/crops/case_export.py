"""Hand over the crops that an investigator has confirmed."""

import hashlib
import io
import mimetypes
import zipfile
from collections.abc import Sequence

from spred_reid.catalog import crops
from spred_reid.common.errors import InvalidInputError
from spred_reid.common.times import now
from spred_reid.formats.sheets.sheets import write_sheet
from spred_reid.indexer import images
from spred_reid.service.access import audit
from spred_reid.service.crops.browse import describe
from spred_reid.service.installation import Installation
from spred_reid.service.storage.image_store import crop_image

MAX_CROPS = 1000
_MAX_BYTES = 512 * 2**20
_COLUMNS = ("image", "sha256", *crops.Crop.__annotations__, "case", "exported_by", "exported_at")


def export(
    installation: Installation, crop_ids: Sequence[int], case: str | None, reason: str | None
) -> bytes:
    """Return a zip of the images as uploaded, with hits.csv, which lists them in order of time."""
    if not 1 <= len(crop_ids) <= MAX_CROPS:
        raise InvalidInputError(f"An export takes 1 to {MAX_CROPS} crops. Confirm those you want.")
    why, archive, rows = audit.purpose(installation, case, reason), io.BytesIO(), []
    found, at = describe(installation, crop_ids), now()
    installation.record("exported", what="case", crops=[crop.crop_id for crop in found], **why)
    case, author = why.get("case"), installation.actor
    with zipfile.ZipFile(archive, "w") as zipped:
        for crop in sorted(found, key=lambda crop: (crop.captured_at or at, crop.crop_id)):
            data = crop_image(installation, crop.crop_id)
            name = f"{crop.crop_id}{mimetypes.guess_extension(images.media_type(data)) or ''}"
            zipped.writestr(name, data)
            rows.append(
                (name, hashlib.sha256(data).hexdigest(), *vars(crop).values(), case, author, at)
            )
            if archive.tell() > _MAX_BYTES:
                raise InvalidInputError(f"That is over {_MAX_BYTES // 2**20} MiB. Export in parts.")
        zipped.writestr("hits.csv", "".join(write_sheet(_COLUMNS, rows)).encode("utf-8-sig"))
    return archive.getvalue()
