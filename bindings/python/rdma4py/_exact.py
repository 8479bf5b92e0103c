"""Sums whose bits do not depend on the order of their terms."""

import numpy as np

from . import _arrays, _core
from ._errors import ArgumentTypeError, ArgumentValueError
from ._types import Values

_DOUBLE = np.dtype(np.float64)


def _terms(obj: Values, role: str) -> _arrays.AnyArray:
    array = _arrays.as_values(obj, role, _DOUBLE)
    if array.dtype.kind != "f" or array.itemsize > _DOUBLE.itemsize:
        raise ArgumentTypeError(f"{role} has dtype {array.dtype}, but an exact sum takes floats")
    return array


def _is_packed(array: _arrays.AnyArray) -> bool:
    return array.dtype == _DOUBLE and array.flags.c_contiguous and array.flags.aligned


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
        # The iterator packs and widens the terms a few thousand at a time.
        with np.nditer(
            on_host,
            flags=["external_loop", "buffered", "grow_inner", "zerosize_ok"],
            op_flags=["readonly", "contig", "aligned"],  # type: ignore[list-item, unused-ignore]
            op_dtypes=[_DOUBLE] * len(on_host),
        ) as chunks:
            for _ in chunks:
                self._add(chunks[0], None if y is None else chunks[1])

    def __repr__(self) -> str:
        return f"<ExactSum {float(self)!r}>"
