"""The user-facing exceptions. Each message names the cause and the remedy."""

OUT_OF_MEMORY_REASON = "not enough memory; close other programs, or give less mail at a time"


class SpamlrError(Exception):
    """The base class of spamlr's errors."""


class MailError(SpamlrError):
    """One message or file cannot be read. The rest of a batch is unaffected."""


class StoreError(SpamlrError):
    """The store is corrupt, from a newer release, or not writable."""


def describe_error(error: Exception) -> str:
    """Return `error` as a message with a remedy."""
    if isinstance(error, SpamlrError):
        return str(error)
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY_REASON
    if isinstance(error, OSError):
        return f"{error.filename or 'error'}: {error.strerror}; check the path and the disk"
    return f"failed with {error!r}; retry, and please report it if the error recurs"
