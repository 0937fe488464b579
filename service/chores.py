"""What a crash may have left undone, which servers take up as they start and every few seconds."""

from spred_reid.service import erase, pictures, scratch
from spred_reid.service.installation import Installation


def resume(installation: Installation) -> None:
    """Whatever another process is already at is left to it."""
    erase.replay(installation, wait=False)
    pictures.sweep(installation, wait=False)
    scratch.tidy(installation)
