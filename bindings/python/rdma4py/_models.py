"""What a plan knows about its arrays, and how the processes compare that."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from . import _arrays, _core
from ._errors import ArgumentValueError, Error, Status
from ._grid import SIZE_LIMIT


class Cell(NamedTuple):
    """What a plan moves as one: an element, or the components along an array's last axes."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...] = ()

    @classmethod
    def of(cls, dtype: DTypeLike | None) -> Self:
        """NumPy writes a cell with components as a dtype such as (float, 3). None is float."""
        model = _arrays.model_of((), float if dtype is None else dtype)
        return cls(model.dtype, model.shape).checked()

    def checked(self) -> Self:
        if self.size == 0:
            raise ArgumentValueError(f"a cell of {self} has no bytes")
        return self

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def for_library(self) -> tuple[np.dtype[Any], int, int]:
        return self.dtype, math.prod(self.shape), self.size

    def __str__(self) -> str:
        return _arrays.name_of(self.dtype) + (str(list(self.shape)) if self.shape else "")


def dense_strides(shape: Sequence[int], size: int, order: Sequence[int]) -> tuple[int, ...]:
    """For items of `size` bytes, and axes in `order` from the slowest to the fastest."""
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = size
        size *= shape[axis]
    return tuple(strides)


def _strides_within(cell: Cell) -> tuple[int, ...]:
    return dense_strides(cell.shape, cell.dtype.itemsize, range(len(cell.shape)))


class Model(NamedTuple):
    """What one array of an exchange must be like. The extension reads these members in order."""

    role: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    shift: int  # from the array's first element to its lowest, where the library's array starts
    is_written: tuple[bool, bool] = (True, True)  # forwards, and in reverse
    may_be_longer: bool = False

    @classmethod
    def strided(
        cls, role: str, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> Self:
        reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
        if max([sum(map(abs, reaches)), *map(abs, strides)]) >= SIZE_LIMIT:
            raise ArgumentValueError(f"the size of {role} overflows")
        shift = sum(min(reach, 0) for reach in reaches) if all(shape) else 0
        return cls(role, dtype, shape, strides, shift)

    @classmethod
    def of(cls, array: _arrays.AnyArray, role: str) -> Self:
        return cls.strided(role, array.dtype, array.shape, array.strides)

    @classmethod
    def of_cells(cls, role: str, cell: Cell, shape: tuple[int, ...], steps: Sequence[int]) -> Self:
        """`steps` are strides in cells."""
        strides = tuple(step * cell.size for step in steps) + _strides_within(cell)
        return cls.strided(role, cell.dtype, shape + cell.shape, strides)

    @property
    def end(self) -> int:
        """The bytes from the first element to the end of the highest."""
        pairs = zip(self.shape, self.strides, strict=True)
        return sum(max((extent - 1) * stride, 0) for extent, stride in pairs) + self.dtype.itemsize

    def has_element_at(self, offset: int) -> bool:
        """`offset` counts bytes from the lowest element."""
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True))[::-1]:
            offset -= min(offset // stride, extent - 1) * stride if stride else 0
        return offset == 0

    def cell(self, ndim: int) -> Cell:
        """Axes after the first `ndim` are a cell's components."""
        if len(self.shape) < ndim:
            raise ArgumentValueError(f"{self.role} has {len(self.shape)} axes, but needs {ndim}")
        return Cell(self.dtype, self.shape[ndim:]).checked()

    def has_dense_cells(self, ndim: int) -> bool:
        within = zip(self.shape[ndim:], self.strides[ndim:], strict=True)
        dense = _strides_within(self.cell(ndim))
        return not all(self.shape) or all(
            extent == 1 or stride == dense[axis] for axis, (extent, stride) in enumerate(within)
        )

    def steps(self, cell: Cell) -> tuple[int, ...]:
        """The strides in cells, along the axes before the components."""
        ndim = max(len(self.shape) - len(cell.shape), 0)
        if self.cell(ndim) != cell:
            raise ArgumentValueError(f"{self.role} has cells of {self.cell(ndim)}, not of {cell}")
        outer = list(zip(self.shape[:ndim], self.strides[:ndim], strict=True))
        is_whole = not all(self.shape) or all(n == 1 or step % cell.size == 0 for n, step in outer)
        if not is_whole or not self.has_dense_cells(ndim):
            raise ArgumentValueError(
                f"{self.role} has strides {self.strides}, but its cells of {cell} must be "
                "contiguous, and whole cells apart; pass a copy in C order"
                + ", or in a transpose or a box, count the components as an axis"
                * bool(cell.shape)
            )
        return tuple(stride // cell.size for _, stride in outer)

    def with_cell(self, role: str, old: Cell, new: Cell) -> Self:
        steps = self.steps(old)
        model = self.of_cells(role, new, self.shape[: len(steps)], steps)
        return model._replace(is_written=self.is_written, may_be_longer=self.may_be_longer)


def check_agreed(context: _core.Context, description: str) -> None:
    """Collective. A plan's constructor compares only sizes, or the library's own few types."""
    try:
        _core.compare(context, description)
    except Error as error:
        if "... on pid" not in str(error):
            raise
        raise Error(f"{error}; here it is {description}", error.status) from None


def is_same_everywhere(context: _core.Context, value: object) -> bool:
    """Collective."""
    try:
        _core.compare(context, str(value))
    except Error as error:
        if error.status != Status.MISMATCH:
            raise
        return False
    return True
