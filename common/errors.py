"""Errors meant for users. Every message names the cause and the remedy."""


class ReidError(Exception):
    """An operation failed."""


class InvalidInputError(ReidError):
    """What was given cannot be used as it is."""


class NotFoundError(InvalidInputError):
    """Something was named that does not exist."""


class ForbiddenError(ReidError):
    """The caller's role does not allow it."""


class ConflictError(ReidError):
    """The request is sound, but the installation's state does not allow it."""


class DamagedError(ReidError):
    """A stored file is missing, or fails its checksum."""


class BusyError(ReidError):
    """There is more to do than can be done now."""


class NoReleaseError(ReidError):
    def __init__(self) -> None:
        super().__init__(
            "No model is live yet. Upload crops, then run `spred-reid update` or POST /updates; "
            "labels are not required."
        )
