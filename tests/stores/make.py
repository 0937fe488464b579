"""Write a small store of synthetic people at today's schema, which later versions must open.

    PYTHONPATH=tests python tests/stores/make.py

Run it once for each released revision. Never change a store that has been released.
"""

import lzma
import tempfile
from pathlib import Path

from spred_reid.app.demo.dataset import write_dataset
from spred_reid.catalog.tables import REVISION
from spred_reid.service.access import api_keys
from spred_reid.service.labels import identities, queue
from spred_reid.service.operations import backup
from spred_reid.service.privacy import legal_holds
from support import delete_crop, open_installation, put_manifest, run_update

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    write_dataset(folder, people=8, test_people=1)
    installation = open_installation(folder / "home", min_pending_crops=8).used_by("simulated")
    put_manifest(installation, folder / "train.csv", batch="synthetic")
    run_update(installation, iterations=20)
    api_keys.create_key(installation, "camera", "camera", sites=["default"])
    (asked,) = queue.queue(installation, 1).questions
    queue.answer(installation, asked.id, "same")
    identities.rename(installation, "default", "person-1", "Zoë")
    first, second = sorted({1, 2, 3, 4} - {side.crop.crop_id for side in asked.sides})[:2]
    delete_crop(installation, first)
    legal_holds.hold(installation, [second], None, case="1", reason="a test", days=36500)
    backup.backup(installation, folder / "store.tar")
    packed = lzma.compress((folder / "store.tar").read_bytes())
    Path(__file__).with_name(f"{REVISION}.tar.xz").write_bytes(packed)
