"""User-facing errors. Each message names the file, the cause and the remedy."""

import errno

_TRANSIENT_ERRNOS = (
    errno.EIO,
    errno.ESTALE,
    errno.ENOMEM,
    errno.EMFILE,
    errno.ENFILE,
    errno.ETIMEDOUT,
)


class LabelEngineError(Exception):
    """Stops a command with one message and no traceback."""


class StorageError(LabelEngineError):
    """An object store or archive is unusable: an outage, denied access or a missing bucket."""


class BadFileError(LabelEngineError):
    """One image or label file is unusable. A build records it as dropped and continues."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def raise_if_transient(error: Exception, file: object) -> None:
    """Raises for a storage or system failure, so that it is not cached as a bad `file`."""
    if isinstance(error, StorageError):
        raise error
    if isinstance(error, OSError) and error.errno in _TRANSIENT_ERRNOS:
        raise LabelEngineError(
            f"{file} cannot be read ({error.strerror}). Check the disk, and rerun the command."
        ) from error
