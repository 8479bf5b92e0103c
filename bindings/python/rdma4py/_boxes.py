"""Box plans and transposes: from views and layouts to the library's boxes."""

import bisect
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, SupportsIndex

from numpy.typing import DTypeLike

from . import _arrays, _core
from ._errors import ArgumentTypeError, ArgumentValueError
from ._grid import Grid, check_ndim, integer, integers, per_axis
from ._models import Cell, Model, dense_strides
from ._types import Array, Integers

_POSITION_LIMIT = 2**63


class Box(NamedTuple):
    """The cells of a view, the first of which has the global position `first`.

    The view's first axes follow the global ones, so slice, flip or transpose it to suit. Further
    axes are a cell's components. `array` says of which of the plan's arrays it is a view, and is
    needed only if these share memory.
    """

    view: Array
    first: Integers
    array: SupportsIndex | None = None


class Boxes(NamedTuple):
    """A box plan, ready for the extension."""

    models: tuple[Model, ...]
    cell: Cell
    period: tuple[int, ...]
    sources: tuple[tuple[Any, ...], ...]
    targets: tuple[tuple[Any, ...], ...]


def _span(array: _arrays.AnyArray, model: Model) -> tuple[int, int]:
    address = _core.address_of(array)
    return address + model.shift, address + model.end


def _landmarks(view: Model) -> set[int]:
    """The offsets from the lowest element of the highest, and of three along each axis."""
    axes = zip(view.shape, map(abs, view.strides), strict=True)
    along = {at * stride for n, stride in axes for at in (0, min(n - 1, 1), n - 1)}
    return along | {view.end - view.shift - view.dtype.itemsize}


class _Arrays:
    """The arrays of a box plan, in which each box is found by its address."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self.memory = [_arrays.as_array(array, f"array {i}") for i, array in enumerate(arrays)]
        self.models = [Model.of(array, f"array {i}") for i, array in enumerate(self.memory)]
        self.spans = sorted(
            (*_span(array, model), index)
            for index, (array, model) in enumerate(zip(self.memory, self.models, strict=True))
            if all(model.shape)
        )
        self.furthest = list(itertools.accumulate((end for _, end, _ in self.spans), max))

    def _around(self, start: int, end: int) -> dict[int, int]:
        """The start of each array that has all these addresses, by its index."""
        first = bisect.bisect_left(self.furthest, end)
        last = bisect.bisect_left(self.spans, (start + 1,))
        return {index: low for low, high, index in self.spans[first:last] if high >= end}

    def place(self, box: Box, view: Model, span: tuple[int, int], cell: Cell) -> tuple[int, int]:
        """The array that has a box, and the offset of the box there."""
        # A strided array has gaps, in which another array may lie.
        marks = _landmarks(view)
        found = {
            index: start
            for index, start in self._around(*span).items()
            if all(self.models[index].has_element_at(span[0] - start + at) for at in marks)
        }
        if box.array is not None:
            index = integer(box.array, f"the array of {view.role}", 0, len(self.models))
            found = {index: found[index]} if index in found else {}
        if not found:
            which = "any of the arrays" if box.array is None else f"array {box.array}"
            raise ArgumentValueError(f"{view.role} is not a view of {which}")
        if len(found) > 1:
            raise ArgumentValueError(
                f"{view.role} lies in arrays {sorted(found)}; give its `array`"
            )
        index, start = found.popitem()
        offset, rest = divmod(span[0] - view.shift - start, cell.size)
        if rest:
            raise ArgumentValueError(f"{view.role} starts inside a cell of array {index}")
        return index, offset


def _view_of(box: Box, role: str) -> tuple[Model, tuple[int, int]]:
    if not isinstance(box, Box):
        raise ArgumentTypeError(f"{role} is a {type(box).__name__}, not a Box")
    view = _arrays.as_array(box.view, role)
    model = Model.of(view, role)
    return model, _span(view, model)


def _first_of(box: Box) -> tuple[int, ...]:
    return integers(box.first, "first", -_POSITION_LIMIT, _POSITION_LIMIT)


def of_views(
    arrays: Sequence[Array],
    sources: Iterable[Box],
    targets: Iterable[Box],
    period: SupportsIndex | Integers,
) -> Boxes:
    found = _Arrays(arrays)
    sides = [
        [(box, *_view_of(box, f"{side} box {i}")) for i, box in enumerate(boxes)]
        for side, boxes in (("source", sources), ("target", targets))
    ]
    if not any(sides):
        raise ArgumentValueError("a plan needs a box to tell its axes and dtype; it may be empty")
    leader, leading_view, _ = (sides[0] or sides[1])[0]
    ndim = len(_first_of(leader))
    check_ndim(ndim, leading_view.role)
    cell = leading_view.cell(ndim)
    for model in found.models:
        model.steps(cell)

    described: list[list[tuple[Any, ...]]] = [[], []]
    for side, boxes in zip(sides, described, strict=True):
        for box, view, span in side:
            first, steps = _first_of(box), view.steps(cell)
            if len(first) != ndim or len(steps) != ndim:
                raise ArgumentValueError(f"{view.role} must have {ndim} axes, as the first box has")
            index, offset = found.place(box, view, span, cell) if all(view.shape) else (0, 0)
            boxes.append((index, first, view.shape[:ndim], steps, offset))

    read, written = ({box[0] for box in boxes if all(box[2])} for boxes in described)
    models = tuple(
        model._replace(is_written=(i in written, i in read)) for i, model in enumerate(found.models)
    )
    periods = integers(per_axis(period, ndim, "period"), "period", 0, _POSITION_LIMIT)
    return Boxes(models, cell, periods, tuple(described[0]), tuple(described[1]))


def _block_model(grid: Grid, role: str, cell: Cell) -> Model:
    shape = grid.local_shape
    return Model.of_cells(role, cell, shape, dense_strides(shape, 1, grid.order))


def of_layouts(
    src: Grid, dst: Grid, dtype: DTypeLike | None, like: Sequence[Array] | None
) -> Boxes:
    if src.shape != dst.shape:
        raise ArgumentValueError(f"src has the global shape {src.shape}, but dst has {dst.shape}")
    grids = {"src": src, "dst": dst}
    if like is None:
        cell = Cell.of(dtype)
        models = [_block_model(grid, role, cell) for role, grid in grids.items()]
    else:
        if not isinstance(like, list | tuple) or len(like) != 2:
            raise ArgumentTypeError("like must be a pair of arrays, for src and dst")
        models = [Model.of(_arrays.as_array(like[i], role), role) for i, role in enumerate(grids)]
        cell = models[0].cell(src.ndim)

    boxes = []
    for index, (grid, model) in enumerate(zip(grids.values(), models, strict=True)):
        steps, shape = model.steps(cell), grid.local_shape
        if model.shape != shape + cell.shape:
            raise ArgumentValueError(
                f"{model.role} has shape {model.shape}, but its block has {shape + cell.shape}"
            )
        first = [part.start for part in grid.block()]
        boxes.append(((index, first, shape, steps, -model.shift // cell.size),))
        models[index] = model._replace(is_written=(index == 1, index == 0))
    return Boxes(tuple(models), cell, (0,) * src.ndim, *boxes)
