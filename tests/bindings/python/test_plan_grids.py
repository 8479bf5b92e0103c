import itertools

import numpy as np
import pytest

import rdma4py
from plan_support import (
    VIEWS,
    assert_only_view_is_written,
    distinct,
    needs_peers,
    numbered,
    refused_by_last,
    view_in_zeros,
)
from rdma4py import Field


def owners(grid, widths, star=False, pid=None):
    """For each cell of a block with ghosts, the flat global index that it mirrors, or -1."""
    index = np.arange(np.prod(grid.shape)).reshape(grid.shape)
    for axis, wraps in enumerate(grid.periodic):
        pad = [widths[d] if d == axis else (0, 0) for d in range(grid.ndim)]
        index = np.pad(index, pad, "wrap") if wraps else np.pad(index, pad, constant_values=-1)
    block = zip(grid.block(pid), widths, strict=True)
    mine = index[tuple(slice(part.start, part.stop + lo + hi) for part, (lo, hi) in block)].copy()
    if star:
        sides = zip(np.indices(mine.shape), mine.shape, widths, strict=True)
        mine[sum((at < lo) | (at >= n - hi) for at, n, (lo, hi) in sides) > 1] = -1
    return mine


def interior(u, widths):
    return u[tuple(slice(lo, n - hi) for n, (lo, hi) in zip(u.shape, widths, strict=False))]


def with_ghosts(whole, grid, widths, star=False):
    index = owners(grid, widths, star)
    expected = whole.reshape(-1, *whole.shape[grid.ndim :])[index]
    expected[index < 0] = 0
    return expected


def random_grid(ctx, rng):
    ndim = rng.integers(1, 4)
    grid = ctx.grid(rng.integers(1, 7, ndim), periodic=rng.integers(0, 2, ndim))
    return grid, [tuple(pair) for pair in rng.integers(0, 3, (ndim, 2))]


def test_blocks_tile_the_array(ctx):
    grid = ctx.grid((7, 2, 5), periodic=(True, False, False))
    assert np.prod(grid.procs) == ctx.nprocs
    assert np.ravel_multi_index(grid.coords, grid.procs) == ctx.pid
    count = np.zeros(grid.shape, int)
    for pid in range(ctx.nprocs):
        count[grid.block(pid)] += 1
    assert (count == 1).all()
    assert count[grid.block()].shape == grid.local_shape


def test_arrays_without_axes_are_single_values(ctx):
    assert ctx.grid(np.array(5), np.array(0), np.array(True)) == ctx.grid(5, periodic=True)


def test_neighbours(ctx, left):
    ring, chain = (ctx.grid((9, 2), (0, 1), wraps) for wraps in (True, False))
    assert ring.neighbour(-1, 0) == ring.neighbour(-1, 5) == left
    assert chain.neighbour(-1, 0) == (left if ctx.pid > 0 else None)
    assert chain.neighbour(0, 1) is None


def test_zeros_has_the_order_ghosts_and_components(ctx):
    grid = ctx.grid((2, 3, 4 * ctx.nprocs), (1, 1, 0), order=(2, 0, 1))
    u = grid.zeros(("f4", 2), ghosts=[0, 1, (2, 0)])
    assert (u.shape, u.dtype) == ((2, 5, 6, 2), np.float32)
    assert u.transpose(2, 0, 1, 3).flags.c_contiguous


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"shape": ()}, "0 axes"),
        ({"shape": (1,) * 7}, "7 axes"),
        ({"shape": (4, -1)}, "each of shape is -1"),
        ({"shape": (4.0,)}, "must be an integer"),
        ({"shape": (4, 4), "procs": (5, 0)}, "cannot multiply"),
        ({"shape": (4, 4), "periodic": (True,)}, "1 entries"),
        ({"shape": (4, 4), "order": (0, 0)}, "permutation"),
    ],
)
def test_bad_grids(ctx, arguments, text):
    with pytest.raises(rdma4py.Error, match=text):
        ctx.grid(**arguments)


@pytest.mark.parametrize("kind", [*VIEWS, "fortran component", "mixed"])
def test_ghosts_are_those_of_the_padded_global_array(ctx, kind):
    rng = np.random.default_rng(len(kind))
    for case in range(12):
        grid, widths = random_grid(ctx, rng)
        star, components = case % 2, [(), (2,), (2, 3)][case % 3]
        whole = distinct(grid.shape + components, "fiD"[case // 4])
        expected = with_ghosts(whole, grid, widths, star)
        own_kind = VIEWS[(case + ctx.pid) % len(VIEWS)] if kind == "mixed" else kind
        model, _ = view_in_zeros(own_kind, expected.shape, whole.dtype)
        u, around = view_in_zeros(own_kind, expected.shape, whole.dtype)
        interior(u, widths)[...] = whole[grid.block()]
        with ctx.halo_create(grid, model, ghosts=widths, star=star) as halo:
            halo.exchange(u)
        np.testing.assert_array_equal(u, expected)
        assert_only_view_is_written(u, around)


@pytest.mark.parametrize("kind", ["c", "component", "flipped"])
@pytest.mark.parametrize("shape", [(4, 1, 2, 1, 2, 2), (8, 150, 150)])
def test_the_most_axes_and_large_faces(ctx, kind, shape):
    grid, widths = ctx.grid(shape, [0] + [1] * (len(shape) - 1), True), [(1, 1)] * len(shape)
    expected = with_ghosts(distinct(shape), grid, widths)
    u, _ = view_in_zeros(kind, expected.shape)
    interior(u, widths)[...] = interior(expected, widths)
    with ctx.halo_create(grid, u) as halo:
        halo.exchange(u)
    np.testing.assert_array_equal(u, expected)


@pytest.mark.parametrize("kind", ["c", "padded fortran", "component", "flipped"])
def test_sums_run_in_reverse(ctx, kind):
    rng = np.random.default_rng(5)
    for star in (False, True) * 3:
        grid, widths = random_grid(ctx, rng)
        total = np.zeros(np.prod(grid.shape))
        for pid in range(ctx.nprocs):
            index = owners(grid, widths, star, pid)
            np.add.at(total, index[index >= 0], (distinct(index.shape) + pid)[index >= 0])
        u, _ = view_in_zeros(kind, owners(grid, widths).shape)
        u[...] = distinct(u.shape) + ctx.pid
        expected = u.copy()
        interior(expected, widths)[...] = total.reshape(grid.shape)[grid.block()]
        with ctx.halo_create(grid, u, ghosts=widths, star=star) as halo:
            halo.set_op("sum")
            halo.exchange(u)
        np.testing.assert_array_equal(u, expected)


@pytest.mark.parametrize(
    "fields",
    [
        [("c", "f8"), ("fortran", "i1"), ("component", "f2"), ("fortran component", "M8[s]")],
        [("flipped", "i2"), ("c", "i2"), ("steps", "i2")],
    ],
)
def test_several_fields_travel_together(ctx, fields):
    grid = ctx.grid((5, 6, 4), periodic=True)
    arrays, expected = [], []
    for i, (kind, dtype) in enumerate(fields):
        widths = [(i, 1)] * 3
        whole = np.roll(numbered(grid.shape, dtype), i)
        expected.append(with_ghosts(whole, grid, widths))
        u, _ = view_in_zeros(kind, expected[-1].shape, dtype)
        interior(u, widths)[...] = whole[grid.block()]
        arrays.append(Field(u, widths))
    with ctx.halo_create(grid, *arrays) as halo:
        halo.exchange(*(field.array for field in arrays))
    for field, wanted in zip(arrays, expected, strict=True):
        np.testing.assert_array_equal(field.array, wanted)


def test_split_exchanges_read_at_their_start(ctx):
    grid, widths = ctx.grid((6, 6), periodic=True), [(1, 1)] * 2
    whole, u = distinct(grid.shape), grid.zeros(ghosts=1)
    expected = with_ghosts(whole, grid, widths)
    interior(expected, widths)[...] = -1
    with ctx.halo_create(grid, u) as halo:
        interior(u, widths)[...] = whole[grid.block()]
        with halo.overlap(u):
            interior(u, widths)[...] = -1
            while not halo.test():
                pass
        np.testing.assert_array_equal(u, expected)
        with pytest.raises(ZeroDivisionError), halo.overlap(u):
            raise ZeroDivisionError
        assert (u == -1).all()
        halo.exchange(u)


def test_a_staggered_field_states_its_interior(ctx):
    grid = ctx.grid(3 * ctx.nprocs)
    own = 3 + (ctx.pid == ctx.nprocs - 1)
    expected = np.pad(distinct(3 * ctx.nprocs + 1), 1)[3 * ctx.pid :][: own + 2]
    u = np.pad(expected[1:-1], 1)
    with ctx.halo_create(grid, Field(u, interior=[own])) as halo:
        halo.exchange(u)
    np.testing.assert_array_equal(u, expected)


@pytest.mark.parametrize(
    ("kind", "parity", "dims"),
    list(itertools.product(["c", "fortran", "fortran component"], [0, 1], [None, [1]])),
)
def test_parity(ctx, kind, parity, dims):
    grid, widths = ctx.grid((2 * ctx.nprocs, 6), (0, 1), True), [(2, 2)] * 2
    whole = distinct(grid.shape)
    chosen = np.indices(grid.shape)[dims or [0, 1]].sum(0) % 2 == parity
    expected = with_ghosts(whole * chosen, grid, widths)
    options = {"parity": ["even", "odd"][parity], "parity_dims": dims}
    u, _ = view_in_zeros(kind, expected.shape)
    interior(u, widths)[...] = whole[grid.block()]
    with ctx.halo_create(grid, Field(u, **options), ghosts=2) as halo:
        halo.exchange(u)
    interior(u, widths)[...] *= chosen[grid.block()]
    np.testing.assert_array_equal(u, expected)

    halved = expected[::2] + expected[1::2]
    if kind == "c" or dims:
        halved = expected[:, ::2] + expected[:, 1::2]
    own = [(2, 2), (1, 1)] if kind == "c" or dims else [(1, 1), (2, 2)]
    u, _ = view_in_zeros(kind, halved.shape)
    interior(u, own)[...] = interior(halved, own)
    with ctx.halo_create(grid, Field(u, compact=True, **options), ghosts=2) as halo:
        halo.exchange(u)
    np.testing.assert_array_equal(u, halved)


@pytest.mark.parametrize(("shape", "order"), [((3, 6), "C"), ((6, 3), "F"), ((6, 6), "F")])
def test_a_compact_array_is_told_its_shape_in_each_order(ctx, shape, order):
    field = Field(np.zeros(shape, order=order), parity="even", compact=True)
    with pytest.raises(ValueError, match=r"\(6, 3\) in C order, or \(3, 6\) in Fortran"):
        ctx.halo_create(ctx.grid((4 * ctx.nprocs, 4), (0, 1)), field)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    ("wire", "scale", "bound"),
    [("float", 0, 2**-24), ("fixed16", 1, 1 / 65534), ("fixed8", 0, 1 / 254)],
)
def test_wire(ctx, dtype, wire, scale, bound):
    grid, widths = ctx.grid((8, 8), periodic=True), [(1, 1)] * 2
    whole = np.random.default_rng(0).random((8, 8, 4)).view(dtype)
    u = grid.zeros((dtype, whole.shape[2:]), ghosts=1)
    interior(u, widths)[...] = whole[grid.block()]
    with ctx.halo_create(grid, Field(u, wire=wire, scale=scale)) as halo:
        halo.exchange(u)
        with pytest.raises(ValueError, match="reduced wire"):
            halo.set_op("sum")
    assert bound / 100 < abs((u - with_ghosts(whole, grid, widths)).view(float)).max() <= bound


def test_other_protocols_and_unaligned_arrays(ctx, left, right):
    grid = ctx.grid(ctx.nprocs, periodic=True)
    u = memoryview(bytearray(25))[1:].cast("d")
    u[1] = ctx.pid
    with ctx.halo_create(grid, u) as halo:
        halo.exchange(u)
    assert list(u) == [left, ctx.pid, right]


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("arrays", "kind", "text"),
    [
        ([], TypeError, "takes 1 array, not 0"),
        ([np.zeros((4, 5))] * 2, TypeError, "takes 1 array, not 2"),
        ([None], TypeError, "no usable array"),
        ([np.zeros((4, 5), int)], TypeError, "dtype int64, but the plan was made for float64"),
        ([np.zeros((4, 5), ">f8")], TypeError, "byte order"),
        ([np.zeros((3, 5))], ValueError, r"shape \(3, 5\), but the plan was made for \(4, 5\)"),
        ([np.zeros((5, 5))], ValueError, "has shape"),
        ([np.zeros(20)], ValueError, "has shape"),
        ([np.zeros((4, 5), order="F")], ValueError, "has strides"),
        ([np.zeros((4, 5))[::-1]], ValueError, "has strides"),
        ([read_only(np.zeros((4, 5)))], ValueError, "read-only"),
    ],
)
def test_an_exchange_checks_its_arrays(ctx, arrays, kind, text):
    u = np.zeros((4, 5))
    with ctx.halo_create(ctx.grid((2 * ctx.nprocs, 3), (0, 1), True), u) as halo:
        for call in (halo.exchange, halo.begin):
            with pytest.raises(kind, match=text):
                call(*arrays)
        halo.exchange(u)


@pytest.mark.parametrize(
    ("bad", "text"),
    [
        (Field(np.zeros(3)), r"shape \(3,\), but needs \(4,\)"),
        (Field(np.zeros((3, 4))), "before any axes of components"),
        (Field([0.0] * 4), "no usable array"),
        (Field(np.zeros(4, object)), "holds pointers"),
        (Field(np.zeros((4, 0))), "has no bytes"),
        (Field(np.zeros(4), ghosts=-1), "ghosts is -1"),
        (Field(np.zeros(4), ghosts=(1, 1)), "2 entries, but needs 1"),
        (Field(np.zeros(4), parity="red"), "parity is 'red'"),
        (Field(np.zeros(4, int), wire="float"), "takes floats"),
        (Field(np.zeros(4), wire="fixed8", scale=-1), "scale that is negative"),
        (Field(np.zeros(4)[::-1], wire="float"), "not in C or Fortran order"),
        (Field(np.zeros(4, "f8,i4")["f0"]), "whole cells apart"),
    ],
)
def test_a_bad_field_on_one_process_fails_on_all(ctx, bad, text):
    grid = ctx.grid(2 * ctx.nprocs)
    with refused_by_last(ctx, text) as is_last:
        ctx.halo_create(grid, bad if is_last else np.zeros(4))


@pytest.mark.parametrize("dtypes", [("f8", "i8"), ("f2", "S2"), ("M8[s]", "M8[ms]"), ("?", "u1")])
def test_dtypes_of_one_size_must_agree(ctx, dtypes):
    needs_peers(ctx)
    with refused_by_last(ctx, "halo_create: .* on pid 0, but") as is_last:
        ctx.halo_create(ctx.grid(2 * ctx.nprocs), np.zeros(4, dtypes[is_last]))


def test_a_plan_that_only_one_process_creates_is_named_on_all(ctx):
    needs_peers(ctx)
    with refused_by_last(ctx, "calls: rdma_fence, rdma_halo_create") as is_last:
        ctx.halo_create(ctx.grid(ctx.nprocs), np.zeros(3)) if is_last else ctx.fence()


def test_a_long_description_that_differs_is_shown_whole(ctx):
    needs_peers(ctx)
    with refused_by_last(ctx, r"\.\.\. on pid .*; here it is .* blocks") as is_last:
        ctx.halo_create(ctx.grid(ctx.nprocs), *np.zeros((9, 3)), star=is_last)


@pytest.mark.parametrize(
    ("dtype", "op", "text"),
    [("f8", "xor", "does not apply"), ("?", "sum", "bools"), ("f2", "max", "not float16")],
)
def test_an_operation_must_suit_the_dtype(ctx, dtype, op, text):
    halo = ctx.halo_create(ctx.grid(ctx.nprocs), np.zeros(3, dtype))
    with halo, pytest.raises(rdma4py.Error, match=text):
        halo.set_op(op)


def test_operations_that_differ_leave_the_plan_usable(ctx, left):
    needs_peers(ctx)
    u = np.full(3, ctx.pid)
    with ctx.halo_create(ctx.grid(ctx.nprocs, periodic=True), u) as halo:
        halo.set_op(["copy", "sum", "min", "max"][ctx.pid])
        halo.begin(u)
        with pytest.raises(rdma4py.Error, match="nothing was written"):
            halo.end()
        halo.set_op("copy")
        halo.exchange(u)
    assert u[0] == left
