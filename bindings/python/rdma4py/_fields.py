"""Grid plans: from arrays and their ghost widths to the library's fields, or else to its boxes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _arrays, _core
from ._collective import checks_of
from ._errors import ArgumentTypeError, ArgumentValueError
from ._grid import MAX_DIMS, Ghosts, Grid, check_ndim, ghost_widths, integers, per_axis
from ._models import Cell, Model, check_agreed, is_same_everywhere
from ._types import Array, Integers

# In the order of rdma_parity_t and rdma_wire_t.
_PARITIES = ("all", "even", "odd")
_WIRES = ("exact", "float", "fixed16", "fixed8")


class Field(NamedTuple):
    """An array for Context.halo_create(), with options of its own as in C's rdma_field_t.

    `interior` is the shape that this process owns, where that is not the grid's block, as on a
    staggered grid. With a `parity`, only ghosts of cells whose global indices along `parity_dims`
    have an even or odd sum are written, and a `compact` array holds only those cells. Ghosts travel
    at the precision `wire`; in fixed point, a `scale` of 0 gives each cell a scale of its own.
    """

    array: Array
    ghosts: Ghosts | None = None
    interior: Integers | None = None
    parity: Literal["all", "even", "odd"] = "all"
    parity_dims: Integers | None = None
    compact: bool = False
    wire: Literal["exact", "float", "fixed16", "fixed8"] = "exact"
    scale: float = 0.0


class _Storage(NamedTuple):
    """How a grid plan sees an array. A step between cells is padding in an extra dimension."""

    fortran: bool
    has_step: bool


_STORAGES = [_Storage(fortran, step) for step in (False, True) for fortran in (False, True)]


def _choice(value: str, choices: tuple[str, ...], role: str) -> int:
    if value not in choices:
        raise ArgumentValueError(f"{role} is {value!r}, but must be one of {choices}")
    return choices.index(value)


class _CheckedField:
    def __init__(self, grid: Grid, field: Field, ghosts: Ghosts, role: str) -> None:
        self.ndim = ndim = grid.ndim
        array = _arrays.as_array(field.array, role)
        self.on_device = isinstance(array, _core.DeviceArray)
        self.model = Model.of(array, role)
        self.cell = self.model.cell(ndim)
        self.lo, self.hi = ghost_widths(ghosts if field.ghosts is None else field.ghosts, ndim)
        interior = grid.local_shape if field.interior is None else field.interior
        self.interior = integers(per_axis(interior, ndim, "interior"), "interior")
        self.parity = _choice(field.parity, _PARITIES, "parity")
        parity_dims = range(ndim) if field.parity_dims is None else field.parity_dims
        self.parity_dims = sorted(set(integers(parity_dims, "parity_dims", 0, ndim)))
        self.compact, self.scale = bool(field.compact), float(field.scale)
        self.wire = _choice(field.wire, _WIRES, "wire")
        self.is_plain = field.interior is None and not (self.parity or self.compact or self.wire)
        self._check()

    def _check(self) -> None:
        role, dtype = self.model.role, self.cell.dtype
        if not self.parity_dims:
            raise ArgumentValueError("parity_dims is empty")
        if self.wire and dtype.char not in "fdFD":
            raise ArgumentTypeError(f"{role} has dtype {dtype}, but a reduced wire takes floats")
        shape, needed, in_fortran = self.model.shape, self._shape(False), self._shape(True)
        if needed != in_fortran and not self.storages(avoids_device_padding=False):
            raise ArgumentValueError(
                f"{role} has shape {shape} and strides {self.model.strides}, but to be compact "
                f"needs {needed} in C order, or {in_fortran} in Fortran order"
            )
        if shape[: self.ndim] not in (needed, in_fortran):
            raise ArgumentValueError(
                f"{role} has shape {shape}, but needs {needed} for an interior of {self.interior} "
                "and its ghosts" + ", before any axes of components" * bool(self.cell.shape)
            )

    def _shape(self, fortran: bool) -> tuple[int, ...]:
        shape = list(map(sum, zip(self.lo, self.interior, self.hi, strict=True)))
        if self.compact:
            halved = self.parity_dims[0 if fortran else -1]
            shape[halved] = (shape[halved] + 1) // 2
        return tuple(shape)

    def padding(self, storage: _Storage) -> list[int] | None:
        """For each axis and then the extra one, or None if the array does not lie that way."""
        shape, strides = (*self._shape(storage.fortran), 1), self.model.strides
        if shape[:-1] != self.model.shape[: self.ndim] or not self.model.has_dense_cells(self.ndim):
            return None
        padding = [0] * len(shape)
        if not all(shape):
            return padding
        axes = range(self.ndim) if storage.fortran else range(self.ndim)[::-1]
        inner = self.ndim if storage.has_step else axes[0]  # the one that padding would lengthen
        inner_stride = self.cell.size
        for axis in axes:
            if axis == inner and shape[axis] > 1 and strides[axis] != inner_stride:
                return None
            if axis != inner and shape[axis] > 1:
                stored, rest = divmod(strides[axis], inner_stride)
                if rest or stored < shape[inner]:
                    return None
                padding[inner] = stored - shape[inner]
                inner, inner_stride = axis, strides[axis]
        return padding

    def storages(self, avoids_device_padding: bool) -> list[_Storage]:
        """On a device, the padding after a view's last row may pass the end of the allocation."""
        may_pad = not (self.on_device and avoids_device_padding)
        paddings = ((storage, self.padding(storage)) for storage in _STORAGES)
        return [way for way, pad in paddings if pad is not None and (may_pad or not any(pad))]

    def for_library(self, storage: _Storage, before: int, after: int) -> tuple[Any, ...]:
        """In a grid with 0 or 1 extra dimensions before its own, and after them."""

        def widened(numbers: Sequence[int], extra: int) -> list[int]:
            return [extra] * before + list(numbers) + [extra] * after

        *own, step = self.padding(storage) or [0]
        padding = widened(own, 0)
        padding[0 if storage.fortran else -1] += step
        cell = self.cell
        if self.wire and cell.dtype.kind == "c":
            cell = Cell(np.dtype(cell.dtype.char.lower()), (*cell.shape, 2))
        return (
            cell.for_library(),
            widened(self.interior, 1),
            widened(self.lo, 0),
            widened(self.hi, 0),
            padding,
            storage.fortran,
            self.parity,
            sum(1 << (axis + before) for axis in self.parity_dims),
            self.compact,
            self.wire,
            self.scale,
        )

    def regions(self, star: bool) -> Iterator[list[range]]:
        """The indices of the interior, and then those of each target."""
        inner = [range(lo, lo + n) for lo, n in zip(self.lo, self.interior, strict=True)]
        yield inner
        if not star:
            yield [range(extent) for extent in self._shape(False)]
            return
        for axis, own in enumerate(inner):
            for side in (range(own.start), range(own.stop, own.stop + self.hi[axis])):
                yield [*inner[:axis], side, *inner[axis + 1 :]]

    def boxes(
        self, index: int, origin: Sequence[int], component: int, region: list[range]
    ) -> Iterator[tuple[Any, ...]]:
        """The region in elements. The last dimension numbers the components of all fields."""
        element = Cell(self.cell.dtype)
        steps = self.model.steps(element) + (0,) * (not self.cell.shape)
        *outer, length = self.cell.shape or (1,)
        first = [at + part.start - lo for at, part, lo in zip(origin, region, self.lo, strict=True)]
        for row, indices in enumerate(np.ndindex(*outer)):
            start = [*(part.start for part in region), *indices]
            offset = sum(at * step for at, step in zip(start, steps, strict=False))
            yield (
                index,
                [*first, component + row * length][:MAX_DIMS],
                [*map(len, region), length][:MAX_DIMS],
                [*steps[: self.ndim], steps[-1]][:MAX_DIMS],
                max(offset - self.model.shift // element.size, 0),
            )


def _agree_on_storage(
    context: _core.Context, fields: list[_CheckedField]
) -> tuple[bool, list[_Storage | None]]:
    """Whether a box plan could serve, and how a grid plan could take each field. Collective.

    A thin or empty block lies in several ways, so no process can choose alone.
    """
    is_uniform = all(
        field.is_plain and field.cell.dtype == fields[0].cell.dtype for field in fields
    )
    options = [field.storages(avoids_device_padding=is_uniform) for field in fields]
    if is_same_everywhere(context, (is_uniform, options)):
        return is_uniform, [next(iter(own), None) for own in options]

    def holds_everywhere(condition: bool) -> bool:
        return is_same_everywhere(context, condition) and condition

    is_uniform = holds_everywhere(is_uniform)
    options = [field.storages(avoids_device_padding=is_uniform) for field in fields]
    return is_uniform, [
        next((storage for storage in _STORAGES if holds_everywhere(storage in own)), None)
        for own in options
    ]


def _as_boxes(grid: Grid, fields: list[_CheckedField], star: bool) -> tuple[Any, ...]:
    """The arguments of a box plan that does the same, on any strides."""
    origin = [part.start for part in grid.block()]
    sources: list[tuple[Any, ...]] = []
    targets: list[tuple[Any, ...]] = []
    component = 0
    for index, field in enumerate(fields):
        for number, region in enumerate(field.regions(star)):
            (targets if number else sources).extend(field.boxes(index, origin, component, region))
        component += math.prod(field.cell.shape)
    check_ndim(grid.ndim + (component > 1), "with its components, a strided array")
    period = [n * wraps for n, wraps in zip(grid.shape, grid.periodic, strict=True)]
    cell = Cell(fields[0].cell.dtype).for_library()
    return cell, [*period, 0][: grid.ndim + (component > 1)], tuple(sources), tuple(targets)


def check_grid(context: _core.Context, grid: Grid, role: str) -> None:
    if not isinstance(grid, Grid):
        raise ArgumentTypeError(f"{role} is a {type(grid).__name__}, not a Grid from grid()")
    if (grid.pid, math.prod(grid.procs)) != (context.pid, context.nprocs):
        raise ArgumentValueError(f"{role} is from a context of other processes")


def create(
    plan: _core.Plan, grid: Grid, arrays: Sequence[Array | Field], ghosts: Ghosts, star: bool
) -> None:
    context = plan._context
    with checks_of(context, "halo_create"):
        check_grid(context, grid, "grid")
        if not arrays:
            raise ArgumentTypeError("halo_create() needs an array")
        star = bool(star)
        fields = [
            _CheckedField(grid, it if isinstance(it, Field) else Field(it), ghosts, f"array {i}")
            for i, it in enumerate(arrays)
        ]
    cells = ", ".join(str(field.cell) for field in fields)
    check_agreed(context, f"{cells} on {grid._description()}" + ", star" * star)

    models = tuple(field.model for field in fields)
    boxes_serve, found = _agree_on_storage(context, fields)
    storages = [storage for storage in found if storage]
    before, after = _Storage(True, True) in storages, _Storage(False, True) in storages
    if None not in found and before + grid.ndim + after <= MAX_DIMS:
        procs, periodic = (
            [extra] * before + list(numbers) + [extra] * after
            for numbers, extra in ((grid.procs, 1), (grid.periodic, 0))
        )
        pairs = zip(fields, storages, strict=True)
        described = tuple(field.for_library(storage, before, after) for field, storage in pairs)
        is_typed = not any(field.wire for field in fields)
        plan._create_grid(models, (procs, list(map(int, periodic))), described, star, is_typed)
        return
    with checks_of(context, "halo_create"):
        if not boxes_serve:
            odd = models[found.index(None) if None in found else 0]
            raise ArgumentValueError(
                f"{odd.role}, whose strides here are {odd.strides}, is not in C or Fortran order "
                "with contiguous cells on all processes. Such arrays need a plan with one dtype, "
                "and with no interior, parity or wire"
            )
        boxes = _as_boxes(grid, fields, star)
    plan._create_boxes(models, *boxes)
