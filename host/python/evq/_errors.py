"""One exception for each kind of error."""


class Error(Exception):
    """A failed operation. Branch on its class, not on its texts."""

    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(message, remedy)
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.message}; {self.remedy}"


class InvalidError(Error, ValueError):
    """Bad input; a retry cannot help."""


class RefusedError(Error):
    """Refused for safety."""


class StorageError(Error):
    """The store or the environment failed."""


class FilterError(Error):
    """A filter plugin failed on an event."""


class BusyError(Error):
    """The store stayed locked; a retry may help."""


class ConflictError(Error):
    """Someone else holds the lease or the cursor now."""
