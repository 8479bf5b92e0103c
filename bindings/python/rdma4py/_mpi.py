"""Which MPI library an extension has loaded, and whether the job's launcher belongs to it."""

import ctypes
import os
import re

from . import _core
from ._errors import Error, Status


class _SymbolInfo(ctypes.Structure):
    """Dl_info, of <dlfcn.h>."""

    _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))


def library_of(extension: str) -> str:
    """The file of an extension's MPI. Loading the extension in this way does not start MPI."""
    # A profiler may define MPI_Init, but only MPI has this.
    function = ctypes.CDLL(extension).PMPI_Init
    info = _SymbolInfo()
    ctypes.CDLL(None).dladdr(function, ctypes.byref(info))
    return os.path.realpath(os.fsdecode(info.file))


def describe(library: str) -> str:
    """As in "MPICH 4.0.2 (/usr/lib/libmpich.so.12)"."""
    text = ctypes.create_string_buffer(16384)
    ctypes.CDLL(library).PMPI_Get_library_version(text, ctypes.byref(ctypes.c_int()))
    name = re.split(r"[,\n]", text.value.decode(errors="replace"))[0].replace("Version:", "")
    return f"{' '.join(name.split())} ({library})"


def refuse_foreign_launcher(world_size: int) -> None:
    """Another MPI's launcher starts processes that each believe they are alone, and run on."""
    for variable in ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE"):
        started = os.environ.get(variable, "")
        if world_size == 1 and started.isdecimal() and int(started) > 1:
            raise Error(
                f"the launcher started {started} processes ({variable}), but this one is alone: "
                f"the launcher belongs to another MPI than {describe(library_of(_core.__file__))}. "
                "Use that MPI's mpiexec, or install rdma4py anew with the launcher's MPI: "
                "MPICC=... pip install --force-reinstall --no-cache-dir ...",
                Status.MPI,
            )
