"""The plans, and the methods of a context that create them."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from types import TracebackType
from typing import Any, Literal, Self, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from . import _arrays, _boxes, _core, _fields, _neighbours, _protocols
from ._boxes import Box
from ._collective import checks_of
from ._errors import ArgumentTypeError, ArgumentValueError
from ._fields import Field
from ._grid import Ghosts, Grid, Order, axes_in_order, check_ndim, integer, integers, per_axis
from ._models import Cell, Model, check_agreed, dense_strides
from ._neighbours import Face, List
from ._types import Array, HostArray, Integers, Values

_COUNT_LIMIT = 2**22


class _BasePlan(_core.BasePlan):
    __slots__ = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        """After an exception it waits for nobody, as if the plan had been dropped."""
        try:
            if kind is None:
                self.destroy()
        finally:
            self._abandon()

    def set_stream(self, stream: Any) -> None:
        """Orders the exchanges with the work on a CUDA or HIP stream; None is the whole device."""
        self._set_stream(stream, _protocols.stream_number(stream))


class Plan(_BasePlan, _core.Plan):
    """A grid, box, transpose, index or shared-point plan, from a halo_create method of Context.

    It holds layouts, not arrays. An exchange takes any arrays with the dtypes, shapes and strides
    that it was made for, and waits for neighbours only. Use it in a `with` statement, or call
    destroy(). A plan that all processes have dropped is released when they next create one.
    """

    __module__ = "rdma4py"

    _cell: Cell | None = None  # of a plan that halo_create_like() takes
    _nfields = 1
    _starts_with_sum = False

    @contextlib.contextmanager
    def overlap(self, *arrays: Array) -> Iterator[None]:
        """Encloses work that needs no ghosts, between begin() and end()."""
        self.begin(*arrays)
        try:
            yield
        except Exception:
            self.end()
            raise
        self.end()


class ListPlan(Plan):
    """A plan from Context.halo_create_lists(). Its arrays may be longer than the lists need."""

    __module__ = "rdma4py"

    _cell: Cell
    _step = 1

    def _read(self, lists: Iterable[List]) -> tuple[tuple[Model, ...], tuple[Any, ...]]:
        nprocs = self._context.nprocs
        return _neighbours.read_lists(lists, self._cell, self._step, self._nfields, nprocs)

    def set_lists(self, lists: Iterable[List]) -> None:
        """Replaces the lists, with any neighbours. Collective; an error leaves the old ones."""
        with checks_of(self._context, "set_lists"):
            self._check_live()
            models, rows = self._read(lists)
        self._set_lists(models, rows)


class FacePlan(_BasePlan, _core.FacePlan):
    """A plan from Context.halo_create_faces().

    `sends` and `receives` have an entry for each face: an array of its size, with any shape and
    strides, whose elements travel in C order. An entry where nothing travels is ignored.
    """

    __module__ = "rdma4py"


class LinePlan(_BasePlan, _core.LinePlan):
    """A plan from Context.halo_create_line()."""

    __module__ = "rdma4py"


_P = TypeVar("_P", bound=Plan)


def _check_one_of(dtype: DTypeLike | None, like: object) -> None:
    if dtype is not None and like is not None:
        raise ArgumentTypeError("give dtype or like, not both")


def _check_sums(cell: Cell) -> None:
    if cell.dtype.kind not in "iu" and cell.dtype.char not in "fdFD":
        raise ArgumentTypeError(
            "shared points start with op 'sum', which takes integers, and real or complex numbers "
            f"of single or double precision, not {cell.dtype}"
        )


def _ids(values: Values, role: str) -> HostArray:
    """Ids are any 64 bits."""
    ids = _arrays.on_host(_arrays.as_values(values, role), role)
    return _arrays.as_integers(ids.view(np.int64) if ids.dtype == np.uint64 else ids, role)


def _element(dtype: DTypeLike) -> Cell:
    cell = Cell.of(dtype)
    if cell.shape:
        raise ArgumentTypeError(f"dtype is {cell}, but this plan counts single elements")
    return cell


class PlanConstructors(_core.Context):
    """Each halo_create method is collective, and a bad argument on one process fails on all.

    A `dtype` such as (float, 3) gives each cell components, along an array's last axes.
    """

    __slots__ = ()

    def grid(
        self,
        shape: SupportsIndex | Integers,
        procs: Integers | None = None,
        periodic: bool | Sequence[bool] | HostArray = False,
        order: Order = "C",
    ) -> Grid:
        """Splits a global array into a block for each process. Local.

        `procs` has the number of blocks along each axis. Its zeros, or all without it, are chosen
        to cut the least area. `order` is that of a block in memory: 'C', 'F', or the axes from the
        slowest to the fastest.
        """
        extents = integers(shape, "shape")
        ndim = len(extents)
        check_ndim(ndim, "shape")
        counts = integers(per_axis(0 if procs is None else procs, ndim, "procs"), "procs", 0, 2**31)
        wraps = tuple(map(bool, per_axis(periodic, ndim, "periodic")))
        chosen = _core.choose_procs(self, extents, (counts, list(map(int, wraps))))
        return Grid(extents, chosen, wraps, axes_in_order(order, ndim), False, self.pid)

    def pencils(
        self,
        shape: Integers,
        procs: Integers = (0, 0),
        order: Literal["C", "F", "axis_contiguous"] = "C",
        larger_last: bool = False,
    ) -> tuple[Grid, Grid, Grid]:
        """The x, y and z pencils of a 3D array, on rows and columns of processes. Local.

        A pencil has all cells along its own axis. The lower of the other two is split over the
        rows, and the higher over the columns. With 'axis_contiguous', a pencil's own axis is its
        fastest, and the next in the cycle x, y, z follows.
        """
        extents = integers(per_axis(shape, 3, "shape"), "shape")
        rows, columns = self.grid((self.nprocs, self.nprocs), procs, periodic=True).procs

        def pencil(axis: int) -> Grid:
            counts = [rows, columns]
            counts.insert(axis, 1)
            cycle = [(axis + rank) % 3 for rank in (2, 1, 0)]
            grid = self.grid(extents, counts, order=cycle if order == "axis_contiguous" else order)
            return dataclasses.replace(grid, larger_last=bool(larger_last))

        return pencil(0), pencil(1), pencil(2)

    def halo_create(
        self, grid: Grid, *arrays: Array | Field, ghosts: Ghosts = 1, star: bool = False
    ) -> Plan:
        """A plan that fills the ghosts of arrays like these, which travel together.

        Each array is this process's block of `grid` with its ghosts, and may be any view. Further
        axes are a cell's components. `ghosts` is one width, or has for each axis a width or the
        pair (before, after). With `star`, ghosts at edges and corners are left alone.
        """
        plan = Plan(self)
        _fields.create(plan, grid, arrays, ghosts, star)
        return plan

    def _create_boxes(self, boxes: _boxes.Boxes, description: str) -> Plan:
        check_agreed(self, description)
        plan = Plan(self)
        plan._cell = boxes.cell
        plan._create_boxes(boxes.models, boxes.cell.for_library(), *boxes[2:])
        return plan

    def halo_create_transpose(
        self,
        src: Grid,
        dst: Grid,
        dtype: DTypeLike | None = None,
        like: tuple[Array, Array] | None = None,
    ) -> Plan:
        """A plan whose exchange(a, b) moves a global array from one of its layouts to another.

        The arrays are like src.zeros(dtype) and dst.zeros(dtype), or else like the two of `like`,
        which may be any views. They may share memory.
        """
        with checks_of(self, "halo_create_transpose"):
            _check_one_of(dtype, like)
            _fields.check_grid(self, src, "src")
            _fields.check_grid(self, dst, "dst")
            boxes = _boxes.of_layouts(src, dst, dtype, like)
        layouts = f"from {src._description()} to {dst._description()}"
        return self._create_boxes(boxes, f"{boxes.cell} {layouts}")

    def halo_create_boxes(
        self,
        *arrays: Array,
        sources: Iterable[Box],
        targets: Iterable[Box],
        period: SupportsIndex | Integers = 0,
    ) -> Plan:
        """A plan that gives each target cell the source cell of the same global position.

        The boxes are views of `arrays`, and an exchange takes arrays like those. A target cell
        with no source, or that is its own, is left alone. Positions are equal modulo an axis's
        `period`, unless that is 0.
        """
        with checks_of(self, "halo_create_boxes"):
            boxes = _boxes.of_views(arrays, sources, targets, period)
        return self._create_boxes(boxes, str(boxes.cell))

    def halo_create_lists(
        self, lists: Iterable[List] = (), dtype: DTypeLike | None = None, like: Array | None = None
    ) -> ListPlan:
        """A plan that copies listed cells of one array to listed cells of its neighbours' arrays.

        The array is contiguous, or else has the dtype and the strides of `like`.
        """
        plan = ListPlan(self)
        with checks_of(self, "halo_create_lists"):
            _check_one_of(dtype, like)
            plan._cell = Cell.of(dtype)
            if like is not None:
                model = Model.of(_arrays.as_array(like, "like"), "like")
                plan._cell = model.cell(1)
                plan._step = model.steps(plan._cell)[0] or 1
            models, rows = plan._read(lists)
        check_agreed(self, str(plan._cell))
        plan._create_lists(models, plan._cell.for_library(), rows)
        return plan

    def halo_create_index(self, owned: Values, ghosts: Values, dtype: DTypeLike = float) -> Plan:
        """A plan for a contiguous array of owned cells, followed by ghosts of any process's cells.

        `owned` and `ghosts` have their global ids.
        """
        plan = Plan(self)
        with checks_of(self, "halo_create_index"):
            plan._cell = cell = Cell.of(dtype)
            own = _ids(owned, "owned")
            ids = np.concatenate([own, _ids(ghosts, "ghosts")], axis=None)
            model = Model.of_cells("the array", cell, ids.shape, (1,))
        check_agreed(self, str(cell))
        plan._create_index((model,), cell.for_library(), ids, own.size)
        return plan

    def halo_create_shared_points(
        self, ids: Values, dtype: DTypeLike = float, skip_zero: bool = False
    ) -> Plan:
        """A gather-scatter plan, which gives all cells with one id, on any process, their sum.

        The array has the shape of `ids`, and is in C order. With `skip_zero`, id 0 is no point.
        """
        plan = Plan(self)
        plan._starts_with_sum = True
        with checks_of(self, "halo_create_shared_points"):
            plan._cell = cell = Cell.of(dtype)
            _check_sums(cell)
            numbers, skips = _ids(ids, "ids").copy(), bool(skip_zero)
            steps = dense_strides(numbers.shape, 1, range(numbers.ndim))
            model = Model.of_cells("the array", cell, numbers.shape, steps)
        check_agreed(self, str(cell))
        plan._create_shared_points((model,), cell.for_library(), numbers, skips)
        return plan

    def halo_create_like(
        self, model: _P, nfields: SupportsIndex = 1, dtype: DTypeLike | None = None
    ) -> _P:
        """A plan on the present pattern of `model`, for fields that travel together.

        An exchange takes the arrays of field 0, then those of field 1, and so on. They are like
        the model's, but with cells of `dtype` if that is given. A grid plan is no model.
        """
        with checks_of(self, "halo_create_like"):
            if not isinstance(model, Plan) or model._cell is None:
                raise ArgumentTypeError("model is no box, list, index or shared-point plan")
            if model._context is not self:
                raise ArgumentValueError("model is a plan of another context")
            model._check_live()
            count = integer(nfields, "nfields", 1, _COUNT_LIMIT)
            cell = model._cell if dtype is None else Cell.of(dtype)
            if model._starts_with_sum:
                _check_sums(cell)
            origin = model._models
            arrays = enumerate(origin[: len(origin) // model._nfields] * count)
            models = tuple(old.with_cell(f"array {i}", model._cell, cell) for i, old in arrays)
        check_agreed(self, str(cell))
        plan = type(model)(self)
        vars(plan).update(vars(model), _cell=cell, _nfields=count)
        plan._create_like(models, cell.for_library(), model, origin, count)
        return plan

    def halo_create_faces(
        self, faces: Iterable[Face], dtype: DTypeLike = float, device: bool = False
    ) -> FacePlan:
        """A plan that sends an array to each face's process, and receives one from it.

        With `device`, this process's buffers are device memory, and its arrays are contiguous.
        """
        with checks_of(self, "halo_create_faces"):
            cell, on_device = _element(dtype), bool(device)
            rows = _neighbours.read_faces(faces, cell, self.nprocs)
        check_agreed(self, str(cell))
        plan = FacePlan(self)
        plan._create(cell.dtype, rows, on_device)
        return plan

    def halo_create_line(
        self,
        prev: SupportsIndex | None,
        next: SupportsIndex | None,
        capacity: SupportsIndex,
        dtype: DTypeLike = float,
    ) -> LinePlan:
        """A plan for swaps along a line of processes, each the `prev` of its `next`.

        Either may be None. `capacity` is the most elements that one swap sends to one side.
        """
        with checks_of(self, "halo_create_line"):
            cell = _element(dtype)
            before = _neighbours.pid_or_none(prev, "prev", self.nprocs)
            after = _neighbours.pid_or_none(next, "next", self.nprocs)
            size = _neighbours.bytes_of(capacity, "capacity", cell)
        check_agreed(self, str(cell))
        plan = LinePlan(self)
        plan._create(cell.dtype, before, after, size)
        return plan
