"""What a crash may have left undone, which servers take up as they start and every few seconds."""

from spred_reid.service.installation import Installation
from spred_reid.service.privacy import ledger
from spred_reid.service.storage import image_store, scratch


def resume(installation: Installation) -> None:
    """Whatever another process is already at is left to it."""
    ledger.replay(installation, wait=False)
    image_store.sweep(installation, wait=False)
    scratch.tidy(installation)
