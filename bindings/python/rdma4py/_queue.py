"""What a context and its thread queues share. Here are the indexed transfers."""

import math
from typing import Any, TypeVar, overload

import numpy as np

from . import _arrays, _core
from ._errors import ArgumentTypeError, ArgumentValueError, Error, Status
from ._types import Array, HostArray, Op, Values

_A = TypeVar("_A")


class _Rows:
    """The rows of a registered array that an indexed transfer names."""

    def __init__(
        self, queue: _core.Queue, region: Array, role: str, indices: Values, pids: Values | None
    ) -> None:
        self.queue, self.region, self.role = queue, region, role
        self.array = _arrays.as_array(region, role, queue._stream)
        if not self.array.flags.c_contiguous:
            raise ArgumentValueError(f"{role} must be a whole registered array, in C order")
        if isinstance(indices, tuple):
            # To NumPy, a tuple has the indices of each axis.
            if len(indices) != 1:
                raise ArgumentTypeError(
                    "indices is a tuple; name rows by a list or an array, or index the array's "
                    "ravel() by np.ravel_multi_index()"
                )
            (indices,) = indices
        self.indices = _arrays.as_integers(indices, "indices")
        self.pids = None if pids is None else self._one_for_each(pids)
        self.width = math.prod(self.array.shape[1:])
        self.shape = self.indices.shape + self.array.shape[1:]

    def _one_for_each(self, pids: Values) -> HostArray:
        numbers = _arrays.as_integers(pids, "pids", np.intc)
        if numbers.ndim == 0:
            return np.full(self.indices.shape, numbers)
        _arrays.check_like(numbers, "pids", self.indices.shape, numbers.dtype, "indices")
        return numbers

    def source(self, src: Values) -> HostArray:
        """The values for these rows, or the one number that serves for all."""
        if not self.array.flags.writeable:
            raise ArgumentValueError(f"{self.role} is read-only")
        values = _arrays.on_host(_arrays.as_values(src, "src", self.array.dtype), "src")
        shape = () if values.ndim == 0 else self.shape
        _arrays.check_like(values, "src", shape, self.array.dtype, f"{self.role}[indices]")
        return np.asarray(values, order="C")

    def result(self, given: Array | None, role: str) -> _arrays.AnyArray:
        return _arrays.result_array(given, role, self.shape, self.array.dtype, self.queue._stream)

    def move(self, src: HostArray | None, out: _arrays.AnyArray | None) -> None:
        self._submit(self.indices, self.pids, self.width, src, None, out)

    def compute(self, src: HostArray, op: Op | None, out: _arrays.AnyArray | None) -> None:
        """The library computes on single numbers, so each row becomes a run of indices."""
        op = "sum" if op is None else op
        if self.width == 1:
            self._submit(self.indices, self.pids, 1, src, op, out)
            return
        # An index beyond these bounds is wrong anyway, and must not overflow into a right one.
        rows = self.indices.clip(-1, 2**62 // max(self.width, 1)).reshape(-1, 1)
        pids = None if self.pids is None else np.repeat(self.pids, self.width)
        try:
            self._submit(rows * self.width + np.arange(self.width), pids, 1, src, op, out)
        except Error as error:
            if error.status not in (Status.RANGE, Status.PID):
                raise
            hint = f"for rows of {self.role}, divide positions, indices and sizes by {self.width}"
            raise Error(f"{error} ({hint})", error.status) from None

    def _submit(
        self,
        indices: HostArray,
        pids: HostArray | None,
        count: int,
        src: HostArray | None,
        op: Op | None,
        out: _arrays.AnyArray | None,
    ) -> None:
        size = count * self.array.itemsize
        self.queue._indexed(self.role, self.region, self.array, indices, pids, size, src, op, out)


class Queue(_core.Queue):
    """Queues transfers and messages: a Context, or one of its thread queues.

    An indexed transfer names rows of a whole registered array, as `array[indices]` does. With
    `pids`, which is one pid or one for each index, an index counts in that process's array.
    Without, the indices count through the arrays of all processes, laid end to end by pid. None
    may be negative. The call copies the indices, the pids and the source.
    """

    __slots__ = ()
    __module__ = "rdma4py"

    def put_indexed(
        self, src: Values, dst: Array, indices: Values, pids: Values | None = None
    ) -> None:
        """Queues dst[indices] = src."""
        rows = _Rows(self, dst, "dst", indices, pids)
        values = rows.source(src)
        if values.shape != rows.shape:
            values = np.full(rows.shape, values)
        rows.move(values, None)

    @overload
    def get_indexed(
        self, src: Array, indices: Values, dst: None = None, pids: Values | None = None
    ) -> HostArray: ...
    @overload
    def get_indexed(
        self, src: Array, indices: Values, dst: _A, pids: Values | None = None
    ) -> _A: ...
    def get_indexed(
        self, src: Array, indices: Values, dst: Array | None = None, pids: Values | None = None
    ) -> Any:
        """Queues dst[...] = src[indices], and returns dst or else a new array."""
        rows = _Rows(self, src, "src", indices, pids)
        result = rows.result(dst, "dst")
        rows.move(None, result)
        return result if dst is None else dst

    def accumulate_indexed(
        self, src: Values, dst: Array, indices: Values, op: Op = "sum", pids: Values | None = None
    ) -> None:
        """Queues what np.add.at(dst, indices, src) does, or the same with another operation."""
        rows = _Rows(self, dst, "dst", indices, pids)
        rows.compute(rows.source(src), op, None)

    def fetch_op_indexed(
        self,
        src: Values,
        dst: Array,
        indices: Values,
        op: Op = "sum",
        pids: Values | None = None,
        out: Array | None = None,
    ) -> Any:
        """accumulate_indexed() whose result the fence fills with each element's old value."""
        rows = _Rows(self, dst, "dst", indices, pids)
        values, result = rows.source(src), rows.result(out, "out")
        rows.compute(values, op, result)
        return result if out is None else out
