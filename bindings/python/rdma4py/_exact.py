"""Sums whose bits do not depend on the order of their terms."""

import numpy as np

from . import _arrays, _core
from ._errors import ArgumentTypeError, ArgumentValueError
from ._types import HostArray, Values

_DOUBLE = np.dtype(np.float64)


def _terms(obj: Values, role: str) -> _arrays.AnyArray:
    array = _arrays.as_values(obj, role, _DOUBLE)
    if not np.can_cast(array.dtype, _DOUBLE):
        raise ArgumentTypeError(f"{role} has dtype {array.dtype}, but an exact sum takes float64")
    if array.dtype.kind in "iu" and array.size:
        numbers = _arrays.on_host(array, role)
        if max(int(numbers.max()), -int(numbers.min())) > 2**53:
            raise ArgumentValueError(f"{role} has an integer beyond 2**53, which float64 may round")
    return array


def _is_packed(array: _arrays.AnyArray) -> bool:
    return array.dtype == _DOUBLE and array.flags.c_contiguous and array.flags.aligned


def _pack(chunk: HostArray) -> HostArray:
    return np.require(chunk, _DOUBLE, ["C", "A"])


class ExactSum(_core.ExactSum):
    """A sum of floats that float() rounds only once. Context.allreduce_exact() adds such sums.

    ExactSum() is 0, ExactSum(x) has the terms of x, and ExactSum(x, y) those of x * y.
    """

    __slots__ = ()
    __module__ = "rdma4py"

    def __init__(self, x: Values | None = None, y: Values | None = None) -> None:
        if y is not None:
            self.dot(x, y)
        elif x is not None:
            self.add(x)

    def add(self, x: Values) -> None:
        """Adds every element of x."""
        self._add_any(_terms(x, "x"))

    def dot(self, x: Values, y: Values) -> None:
        """Adds every element of x * y. Each product is rounded to a double first."""
        first, second = _terms(x, "x"), _terms(y, "y")
        _arrays.check_like(second, "y", first.shape, second.dtype, "x")
        self._add_any(first, second)

    def _add_any(self, x: _arrays.AnyArray, y: _arrays.AnyArray | None = None) -> None:
        arrays = [x] if y is None else [x, y]
        if all(map(_is_packed, arrays)):
            self._add(x, y)
            return
        on_host = [array for array in arrays if isinstance(array, np.ndarray)]
        if len(on_host) < len(arrays):
            raise ArgumentValueError("with a device array, the terms must be contiguous float64")
        # The terms are packed and widened a few thousand at a time, which takes little memory.
        with np.nditer(on_host, flags=["external_loop", "buffered", "zerosize_ok"]) as chunks:
            for _ in chunks:
                self._add(_pack(chunks[0]), None if y is None else _pack(chunks[1]))

    def __repr__(self) -> str:
        return f"<ExactSum {float(self)!r}>"
