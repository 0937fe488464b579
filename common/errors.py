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


class StoreUnavailableError(ReidError):
    """A database, the blob store or Milvus cannot be reached, or has no room."""


class BusyError(ReidError):
    """There is more to do than can be done now."""


class NoReleaseError(ReidError):
    def __init__(self) -> None:
        super().__init__(
            "No model is live yet. Upload crops, then run `spred-reid update` or POST /updates; "
            "labels are not required."
        )


class DeclinedError(ReidError):
    """There is nothing to learn, or too little. The message says why, with the counts."""


class TrainingError(ReidError):
    """Training cannot start or go on. The message gives cause and remedy."""


class BadImageError(InvalidInputError):
    """The bytes are not a whole image within the limits. The message gives cause and remedy."""


class CancelledError(ReidError):
    def __init__(self, update_id: int) -> None:
        super().__init__(f"Update {update_id} was cancelled. The live release is as it was.")


class StoppedError(CancelledError):
    """An update was cancelled by something other than a request to cancel it."""

    def __init__(self, update_id: int, cause: str) -> None:
        super().__init__(update_id)
        self.args = (f"{self} {cause}",)


class TrainerKilledError(TrainingError):
    def __init__(self) -> None:
        super().__init__(
            "The trainer was killed. Run the update again to resume, "
            "or if memory ran out, lower SPRED_MAX_PENDING_CROPS."
        )


class NoCudaError(ReidError):
    def __init__(self, runtime: str, reason: str) -> None:
        super().__init__(
            f"CUDA was asked for, but {runtime} cannot use it here. {reason} "
            "Check with nvidia-smi that the driver is 580 or later, or set SPRED_DEVICE=auto."
        )
