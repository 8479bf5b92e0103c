"""One-sided communication in supersteps, on MPI.

    with rdma4py.Context() as ctx:
        u = ctx.zeros(100)
        ctx.put(u[-2:-1], (ctx.pid + 1) % ctx.nprocs, u[:1])
        ctx.fence()

Calls only queue their work, and the fence carries it out. It reads every source before it writes
anything, and writes in a fixed order.
"""

from . import _core, _exit, _mpi4py
from ._boxes import Box
from ._context import Context, Stats
from ._core import Message
from ._errors import Error, Status
from ._exact import ExactSum
from ._fields import Field
from ._grid import Grid
from ._neighbours import Face, List
from ._plans import FacePlan, LinePlan, ListPlan, Plan
from ._queue import Queue

__all__ = [
    "Box",
    "Context",
    "Error",
    "ExactSum",
    "Face",
    "FacePlan",
    "Field",
    "Grid",
    "LinePlan",
    "List",
    "ListPlan",
    "Message",
    "Plan",
    "Queue",
    "Stats",
    "Status",
]
__version__: str = _core.version

_mpi4py.refuse_another_mpi()
_exit.end_job_on_failure()
