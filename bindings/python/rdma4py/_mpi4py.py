"""Living beside mpi4py, which is optional."""

from typing import Any

from ._errors import ArgumentTypeError


def handle_of(comm: Any) -> int | None:
    """The Fortran handle of one of mpi4py's communicators, or None for the world."""
    if comm is None:
        return None
    if not hasattr(comm, "Get_rank"):
        raise ArgumentTypeError(f"comm is {comm!r}, not a communicator of mpi4py")
    return int(comm.py2f())
