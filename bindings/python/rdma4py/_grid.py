"""How a global array is split into one block for each process."""

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _arrays
from ._errors import ArgumentTypeError, ArgumentValueError
from ._types import HostArray, Integers

# One width for all sides, or an entry for each axis: a width, or those before and after.
Ghosts: TypeAlias = SupportsIndex | Sequence[SupportsIndex | Integers] | HostArray

Order: TypeAlias = Literal["C", "F"] | Integers

MAX_DIMS = 6

# The library's sizes stay below this.
SIZE_LIMIT = 2**60


def integer(value: Any, role: str, least: int = 0, limit: int = SIZE_LIMIT) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{role} must be an integer, not {value!r}") from None
    if not least <= number < limit:
        raise ArgumentValueError(f"{role} is {number}, but must be from {least} to {limit - 1}")
    return number


def integers(values: Any, role: str, least: int = 0, limit: int = SIZE_LIMIT) -> tuple[int, ...]:
    """One integer, or any number of them."""
    each = values if np.iterable(values) else [values]
    return tuple(integer(value, f"each of {role}", least, limit) for value in each)


def per_axis(values: Any, ndim: int, role: str) -> tuple[Any, ...]:
    """One value for all axes, or one for each."""
    each = tuple(values) if np.iterable(values) else (values,) * ndim
    if len(each) != ndim:
        raise ArgumentValueError(f"{role} has {len(each)} entries, but needs {ndim}")
    return each


def check_ndim(ndim: int, role: str) -> None:
    if not 1 <= ndim <= MAX_DIMS:
        raise ArgumentValueError(f"{role} has {ndim} axes, but may have 1 to {MAX_DIMS}")


def ghost_widths(ghosts: Ghosts, ndim: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Those before the interior, and those after it."""
    pairs = [
        integers(per_axis(entry, 2, "an axis of ghosts"), "ghosts")
        for entry in per_axis(ghosts, ndim, "ghosts")
    ]
    return tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)


def axes_in_order(order: Order, ndim: int) -> tuple[int, ...]:
    """From the slowest in memory to the fastest."""
    forwards = tuple(range(ndim))
    if isinstance(order, str):
        axes = {"C": forwards, "F": forwards[::-1]}.get(order, ())
    else:
        axes = integers(order, "order")
    if sorted(axes) != list(forwards):
        raise ArgumentValueError(
            f"order is {order!r}, but must be 'C', 'F' or a permutation of the {ndim} axes"
        )
    return axes


@dataclasses.dataclass(frozen=True)
class Grid:
    """The layout of a global array, as one process sees it. Context.grid() makes one.

    Axis d of `shape` is split into procs[d] blocks, which differ by one cell at most. As in
    MPI_Cart_create, the last coordinate of a pid is the fastest. `order` lists the axes of a block
    from the slowest in memory to the fastest; indices always follow the global axes.
    """

    shape: tuple[int, ...]
    procs: tuple[int, ...]
    periodic: tuple[bool, ...]
    order: tuple[int, ...]
    larger_last: bool
    pid: int

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def coords(self) -> tuple[int, ...]:
        """This process's place in the grid of processes."""
        return self._coords_of(self.pid)

    @property
    def local_shape(self) -> tuple[int, ...]:
        """The shape of this process's block, without ghosts."""
        return tuple(part.stop - part.start for part in self.block())

    def _description(self) -> str:
        """What all processes must have alike."""
        wraps = f" periodic {self.periodic}" * any(self.periodic)
        return f"{self.shape} in {self.procs} blocks{wraps}" + " larger last" * self.larger_last

    def _coords_of(self, pid: SupportsIndex) -> tuple[int, ...]:
        number = integer(pid, "pid", 0, int(np.prod(self.procs)))
        return tuple(map(int, np.unravel_index(number, self.procs)))

    def _start(self, axis: int, coord: int) -> int:
        share, nlarger = divmod(self.shape[axis], self.procs[axis])
        first_larger = self.procs[axis] - nlarger if self.larger_last else 0
        return coord * share + min(max(coord - first_larger, 0), nlarger)

    def block(self, pid: SupportsIndex | None = None) -> tuple[slice, ...]:
        """The slices of the global array that this process owns, or that `pid` does."""
        coords = self._coords_of(self.pid if pid is None else pid)
        return tuple(
            slice(self._start(axis, coord), self._start(axis, coord + 1))
            for axis, coord in enumerate(coords)
        )

    def neighbour(self, *steps: SupportsIndex) -> int | None:
        """The pid that is so many steps away along each axis, or None beyond a boundary."""
        moves = integers(per_axis(steps, self.ndim, "steps"), "steps", -SIZE_LIMIT)
        pid = 0
        for axis, coord in enumerate(self.coords):
            laps, there = divmod(coord + moves[axis], self.procs[axis])
            if laps and not self.periodic[axis]:
                return None
            pid = pid * self.procs[axis] + there
        return pid

    def zeros(self, dtype: DTypeLike = float, ghosts: Ghosts = 0) -> HostArray:
        """A new array for this process's block and its ghosts, in the grid's order.

        A dtype such as (float, 3) gives each cell components, along further axes.
        """
        sides = zip(self.local_shape, *ghost_widths(ghosts, self.ndim), strict=True)
        extents = list(map(sum, sides))
        model = _arrays.model_of([extents[axis] for axis in self.order], dtype)
        stored = np.zeros(model.shape, model.dtype)
        if self.order == tuple(range(self.ndim)):
            return stored
        return np.moveaxis(stored, range(self.ndim), self.order)
