"""Living beside mpi4py, which is optional, and must use the very same MPI library.

Two libraries in one process would each try to join the job, and crash on the other's handles.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import _core
from ._errors import ArgumentTypeError, ArgumentValueError, Error, Status
from ._mpi import describe, library_of

_MODULE = "mpi4py.MPI"


def _refuse_if_foreign(extension: str | None) -> None:
    """A program's own stand-in for the module, written in Python, has no MPI."""
    if not extension or not extension.endswith(".so"):
        return
    ours, theirs = library_of(_core.__file__), library_of(extension)
    if ours != theirs:
        raise Error(
            f"mpi4py uses {describe(theirs)}, but rdma4py uses {describe(ours)}. Build one of "
            "them anew, with MPICC set to the other's compiler; for mpi4py's wheels, "
            f"MPI4PY_LIBMPI={ours} is enough",
            Status.MPI,
        )


class _Watcher:
    """Sees a later import of mpi4py.MPI, before that can start its MPI."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _MODULE:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                _refuse_if_foreign(spec.origin)
                return spec
        return None


def refuse_another_mpi() -> None:
    """Raises now if mpi4py has loaded another MPI, and else makes its import raise."""
    _refuse_if_foreign(getattr(sys.modules.get(_MODULE), "__file__", None))
    sys.meta_path.insert(0, _Watcher())


def handle_of(comm: Any) -> int | None:
    """The Fortran handle of one of mpi4py's communicators, or None for the world."""
    if comm is None:
        return None
    mpi = sys.modules.get(_MODULE)
    if not mpi or not isinstance(comm, mpi.Comm):
        raise ArgumentTypeError(f"comm is {comm!r}, not a communicator of mpi4py")
    if comm == mpi.COMM_NULL:
        raise ArgumentValueError("comm is MPI.COMM_NULL, or has been freed")
    # Open MPI aborts in py2f unless it runs. For the world, the library starts it or says why not.
    if comm == mpi.COMM_WORLD:
        return None
    if mpi.Is_finalized() or (comm == mpi.COMM_SELF and not mpi.Is_initialized()):
        raise Error("comm cannot be used before MPI.Init, or after MPI.Finalize", Status.MPI)
    return int(comm.py2f())


def world_size() -> int:
    """Only for a program that has a communicator of mpi4py. MPI sessions have no world: 0."""
    mpi = sys.modules[_MODULE]
    return int(mpi.COMM_WORLD.size) if mpi.Is_initialized() else 0
