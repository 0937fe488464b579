"""Unlabelled crops as tasks for Label Studio, whose export `labels import` reads back."""

import json
import mimetypes
import zipfile
from itertools import batched
from typing import IO

from spred_reid.catalog import batches, crops
from spred_reid.common import names
from spred_reid.indexer import images
from spred_reid.service.installation import Installation
from spred_reid.service.storage.image_store import crop_images

_FOLDER = "spred-crops"
_INTERFACE = """<View>
  <Image name="image" value="$image" maxWidth="240px"/>
  <Text name="camera" value="$camera"/>
  <TextArea name="identity" toName="image" maxSubmissions="1" editable="true" placeholder="Who?"/>
</View>
"""


def write_tasks(
    installation: Installation, target: IO[bytes], *, batch: str | None, limit: int
) -> int:
    """A zip with one crop of each of the newest unlabelled tracks. Gives their number."""
    with installation.database.read() as connection:
        batch_id = batches.get(connection, names.clean(batch, "batch name")).id if batch else None
        wanted = crops.unlabelled(connection, batch_id, limit)
    installation.record("exported", what="tasks", crops=[crop.crop_id for crop in wanted])
    tasks = []
    with zipfile.ZipFile(target, "w") as archive:
        for chunk in batched(wanted, 100):
            found = crop_images(installation, [crop.crop_id for crop in chunk])
            for crop in (crop for crop in chunk if crop.crop_id in found):
                data, media_type = images.for_browser(found[crop.crop_id])
                name = f"{_FOLDER}/{crop.crop_id}{mimetypes.guess_extension(media_type) or ''}"
                archive.writestr(name, data)
                about = {"batch": crop.batch, "file": crop.file, "camera": crop.camera}
                tasks.append({"data": {"image": f"/data/local-files/?d={name}", **about}})
        archive.writestr("tasks.json", json.dumps(tasks, indent=1))
        archive.writestr("interface.xml", _INTERFACE)
    return len(tasks)
