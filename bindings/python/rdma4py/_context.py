"""The context: its life, its regions, and what it tells about itself."""

from collections.abc import Iterable, Sequence
from types import TracebackType
from typing import Any, Literal, NamedTuple, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from . import _arrays, _core, _mpi, _mpi4py, _protocols
from ._collective import checks_of
from ._errors import ArgumentTypeError, ArgumentValueError
from ._exact import ExactSum
from ._plans import PlanConstructors
from ._queue import Queue
from ._types import Array, HostArray


class Stats(NamedTuple):
    """One process's counters, as in C's rdma_stat_t. Amounts are in bytes."""

    supersteps: int
    sent: int
    received: int
    h_sum: int
    h_max: int
    exchanges: int
    direct: int
    staged: int
    window: int
    mpi_message: int
    wait_ns: int
    slowest_pid: int
    slowest_ns: int
    check_errors: int
    check_warnings: int
    collectives: int
    atomics: int
    device_ipc: int
    device_mpi: int
    bounced: int
    host_packed: int
    kernels: int


def _check_contiguous(array: _arrays.AnyArray) -> None:
    if not array.flags.c_contiguous and not array.flags.f_contiguous:
        raise ArgumentValueError(
            "array must be contiguous, in C or Fortran order; register the whole of which it is a "
            "view, and name the view in transfers"
        )


class Context(Queue, PlanConstructors):
    """A group of processes, with their registered arrays and their queued transfers.

    Creating one is collective over `comm`, a communicator of mpi4py, or else over all processes.
    It starts MPI if nobody has. Use it in a `with` statement, or call close().
    """

    __module__ = "rdma4py"

    def __init__(self, comm: Any = None) -> None:
        self._open(_mpi4py.handle_of(comm))
        if self.nprocs == 1:
            _mpi.refuse_foreign_launcher(1 if comm is None else _mpi4py.world_size())

    def close(self) -> None:
        """Drops what is queued, and releases the context. Collective; a second call does nothing.

        All arrays keep their contents, those from zeros() too.
        """
        self._close()

    finalize = close

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        """After an exception it waits for nobody, and the others' next collective call fails."""
        try:
            if kind is None:
                self._close()
        finally:
            self._abandon()

    def __del__(self) -> None:
        self._abandon()

    def __repr__(self) -> str:
        return f"<rdma4py.Context: pid {self.pid} of {self.nprocs}{', closed' * self.closed}>"

    def zeros(
        self,
        shape: SupportsIndex | Sequence[SupportsIndex],
        dtype: DTypeLike = float,
        order: Literal["C", "F"] = "C",
    ) -> HostArray:
        """np.zeros in registered memory, which the node's processes share. Collective.

        Shapes may differ between processes. The array stays registered until free() or close().
        """
        with checks_of(self, "zeros"):
            if order not in ("C", "F"):
                raise ArgumentValueError(f"order is {order!r}, but must be 'C' or 'F'")
            model = _arrays.model_of(shape, dtype)
        return self._alloc(model, _arrays.name_of(model.dtype), order == "F")

    def free(self, array: HostArray) -> None:
        """Deregisters an array from zeros(). Collective.

        The array keeps its contents, and its memory is freed with its last reference.
        """
        with checks_of(self, "free"):
            slot, address = self._find(array, False)
        self._release(slot, address)

    def register_global(self, array: Array) -> None:
        """Lets peers name the elements of a contiguous array. Collective.

        Shapes may differ between processes, and an empty array takes part with nothing. The
        context keeps the array alive until deregister() or close().
        """
        with checks_of(self, "register_global"):
            memory = _arrays.as_writable(array, "array", self._stream)
            _check_contiguous(memory)
        self._register(array, memory, _arrays.name_of(memory.dtype))

    def register_local(self, array: Array) -> None:
        """Makes a contiguous array a region that peers cannot name. No transfer needs that."""
        memory = _arrays.as_array(array, "array", self._stream)
        _check_contiguous(memory)
        self._register(array, memory, None)

    def deregister(self, array: Array) -> None:
        """Undoes register_local(), or else register_global(), which is collective."""
        with checks_of(self, "deregister"):
            slot, _ = self._find(array, True)
        self._release(slot, 0)

    def set_region_name(self, array: Array, name: str | None) -> None:
        """Gives a registered array a name, which this process's messages and trace then use."""
        self._set_region_name(self._find(array, True)[0], name)

    def inbox(self, dtype: DTypeLike = np.uint8, tag: int | None = None) -> list[_core.Message]:
        """Copies of the messages that the last fence brought, by pid and then in call order.

        The data of each is an array of `dtype`. With `tag`, other messages are left out.
        """
        return self._inbox(_arrays.model_of(0, dtype), tag)

    def allreduce_exact(self, sums: ExactSum | Iterable[ExactSum], out: Array | None = None) -> Any:
        """Queues the total of one exact sum over all processes, or of each of several.

        The fence fills the result with the totals, rounded to float64.
        """
        each: tuple[ExactSum, ...]
        shape: tuple[int, ...]
        if isinstance(sums, ExactSum):
            each, shape = (sums,), ()
        elif np.iterable(sums):
            each = tuple(sums)
            shape = (len(each),)
        else:
            raise ArgumentTypeError(f"sums must be an ExactSum or several, not {type(sums)}")
        result = _arrays.result_array(out, "out", shape, np.dtype(np.float64), self._stream)
        self._allreduce_exact(each, result)
        return result if out is None else out

    def thread_queue(self, index: int) -> Queue:
        """A queue for one thread's transfers, which makes their order independent of timing.

        A fence takes the context's own calls first, then those of queue 0, queue 1, and so on.
        """
        return Queue(self, index)

    def set_stream(self, stream: Any) -> None:
        """Orders the fences with the work on a CUDA or HIP stream; None is the whole device."""
        self._set_stream(stream, _protocols.stream_number(stream))

    def stats(self) -> Stats:
        """This process's counters since stats_start(), or since the start under RDMA_STATS=1."""
        return Stats(*map(self._stats_get, range(len(Stats._fields))))

    def describe(self) -> dict[str, dict[str, str]]:
        """Facts for a log or a bug report, by group: the build, its MPI, settings, transports."""
        facts: dict[str, dict[str, str]] = {}
        words = iter(self._describe().split("\0"))
        for group, name, value in zip(words, words, words, strict=False):
            facts.setdefault(group, {})[name] = value
        return facts
