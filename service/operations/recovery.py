"""Finish what a crash left undone. Servers do this as they start, and every few seconds."""

from spred_reid.service.installation import Installation
from spred_reid.service.privacy import ledger
from spred_reid.service.storage import image_store, scratch


def resume(installation: Installation) -> None:
    """Do what is outstanding, except for work that another process is already doing."""
    ledger.replay(installation, wait=False)
    image_store.sweep(installation, wait=False)
    scratch.tidy(installation)
    installation.stores.take_notes()  # Searches lengthen the audit log without any other write.
