"""The exceptions. The extension raises them too."""

import enum


class Status(enum.IntEnum):
    """The kind of an error, as in C's rdma_status_t."""

    ARGUMENT = 1
    PID = enum.auto()
    UNREGISTERED = enum.auto()
    RANGE = enum.auto()
    BUSY = enum.auto()
    MISMATCH = enum.auto()
    NO_MEMORY = enum.auto()
    LIMIT = enum.auto()
    TIMEOUT = enum.auto()
    MPI = enum.auto()
    DEVICE = enum.auto()
    UNSUPPORTED = enum.auto()
    INTERRUPTED = enum.auto()


class Error(Exception):
    """A call was refused and has changed nothing, or the context has failed."""

    __module__ = "rdma4py"

    def __init__(self, message: str, status: int = Status.ARGUMENT) -> None:
        super().__init__(message)
        self.status = Status(status)


class ArgumentTypeError(Error, TypeError):
    """An argument has the wrong type or dtype."""


class ArgumentValueError(Error, ValueError):
    """An argument has the wrong value, shape or layout."""
