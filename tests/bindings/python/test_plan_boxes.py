import itertools

import numpy as np
import pytest

import rdma4py
from plan_support import (
    VIEWS,
    assert_only_view_is_written,
    distinct,
    needs_peers,
    refused_by_last,
    view_in_zeros,
)
from rdma4py import Box


def random_layout(ctx, rng, shape):
    procs = rng.permutation([0, *rng.integers(0, 2, len(shape) - 1)])
    return ctx.grid(shape, procs, order=rng.permutation(len(shape)))


def rows_and_columns(ctx, shape=(5, 7)):
    return ctx.grid(shape, (0, 1)), ctx.grid(shape, (1, 0), order="F")


def starts(grid):
    return [part.start for part in grid.block()]


@pytest.mark.parametrize("shape", [(5, 7), (300, 500)])
def test_a_matrix_is_transposed(ctx, shape):
    rows, columns = rows_and_columns(ctx, shape)
    whole = distinct(shape)
    a, b = whole[rows.block()], np.empty(columns.local_shape[::-1])
    a.flags.writeable = False
    with ctx.halo_create_transpose(rows, columns) as plan:
        plan.exchange(a, b.T)
    np.testing.assert_array_equal(b, np.transpose(whole)[columns.block()[::-1]])


@pytest.mark.parametrize("dtype", ["f4", (complex, 2), ("S3", (2, 3))])
def test_any_two_layouts(ctx, dtype):
    rng, cell = np.random.default_rng(1), np.dtype(dtype)
    for _ in range(10):
        shape = tuple(rng.integers(1, 6, rng.integers(1, 5)))
        src, dst = random_layout(ctx, rng, shape), random_layout(ctx, rng, shape)
        whole, a, b = distinct(shape + cell.shape, cell.base), src.zeros(dtype), dst.zeros(dtype)
        a[...] = whole[src.block()]
        with ctx.halo_create_transpose(src, dst, dtype) as plan:
            plan.exchange(a, b)
        np.testing.assert_array_equal(b, whole[dst.block()])


def test_views_move_in_place(ctx):
    rng = np.random.default_rng(2)
    for first, second in itertools.product(range(len(VIEWS)), VIEWS):
        shape = tuple(rng.integers(1, 6, 3))
        src, dst = random_layout(ctx, rng, shape), random_layout(ctx, rng, shape)
        a, _ = view_in_zeros(VIEWS[first - ctx.pid], src.local_shape)
        b, around = view_in_zeros(second, dst.local_shape)
        a[...] = distinct(shape)[src.block()]
        with ctx.halo_create_transpose(src, dst, like=(a, b)) as plan:
            plan.exchange(a, b)
        np.testing.assert_array_equal(b, distinct(shape)[dst.block()])
        assert_only_view_is_written(b, around)


def test_both_sides_may_share_memory(ctx):
    rows, columns = rows_and_columns(ctx, (150 * ctx.nprocs,) * 2)
    whole = distinct(rows.shape)
    a = whole[rows.block()].copy()
    with ctx.halo_create_transpose(rows, columns) as plan:
        plan.exchange(a, a.T)
    np.testing.assert_array_equal(a.T, whole[columns.block()])


@pytest.mark.parametrize("order", ["C", "F", "axis_contiguous"])
@pytest.mark.parametrize("larger_last", [False, True])
def test_pencils(ctx, order, larger_last):
    whole = distinct((5, 7, 11))
    pencils = ctx.pencils(whole.shape, order=order, larger_last=larger_last)
    a = pencils[0].zeros()
    a[...] = whole[pencils[0].block()]
    for axis in (1, 2, 0):
        b = pencils[axis].zeros()
        with ctx.halo_create_transpose(pencils[axis - 1], pencils[axis]) as plan:
            plan.exchange(a, b)
        np.testing.assert_array_equal(b, whole[pencils[axis].block()])
        assert b.shape[axis] == whole.shape[axis]
        assert b.strides[{"C": 2, "F": 0}.get(order, axis)] == 8
        a = b
    first, last = (whole[pencils[0].block(pid)].size for pid in (0, ctx.nprocs - 1))
    assert ctx.nprocs == 1 or (first < last) == larger_last


def test_the_side_that_is_written_must_be_writable(ctx):
    rows, columns = rows_and_columns(ctx)
    a, b = rows.zeros() + 1, columns.zeros()
    b[...] = distinct(rows.shape)[columns.block()]
    b.flags.writeable = False
    with ctx.halo_create_transpose(rows, columns) as plan:
        with pytest.raises(ValueError, match="dst is read-only"):
            plan.exchange(a, b)
        plan.set_op("sum")
        plan.exchange(a, b)
        np.testing.assert_array_equal(a, distinct(rows.shape)[rows.block()] + 1)
        a.flags.writeable = False
        with pytest.raises(ValueError, match="src is read-only"):
            plan.exchange(a, b)


def test_boxes_gather_a_flipped_and_transposed_copy(ctx):
    grid, whole = ctx.grid((5, 6)), distinct((5, 6, 2))
    u = np.pad(whole[grid.block()], [(1, 1), (1, 1), (0, 0)])
    out = np.zeros((6, 5, 2) if ctx.pid == 0 else (0, 0, 2))
    sources = [Box(u[1:-1, 1:-1], starts(grid))]
    targets = [Box(out[::-1].swapaxes(0, 1), (0, 0))]
    with ctx.halo_create_boxes(u, out, sources=sources, targets=targets) as plan:
        plan.exchange(u, out)
    if ctx.pid == 0:
        np.testing.assert_array_equal(out, np.rot90(whole))


@pytest.mark.parametrize("kind", VIEWS)
def test_boxes_fill_the_ghosts_of_many_tiles(ctx, kind):
    whole = distinct((6 * ctx.nprocs, 4))
    firsts = [2 * (ctx.pid + i * ctx.nprocs) for i in range(3)]
    models = [view_in_zeros(kind, (4, 6))[0] for _ in firsts]
    plan = ctx.halo_create_boxes(
        *models,
        sources=[Box(u[1:-1, 1:-1], (at, 0)) for u, at in zip(models, firsts, strict=True)],
        targets=[Box(u, (at - 1, -1)) for u, at in zip(models, firsts, strict=True)],
        period=whole.shape,
    )
    tiles = [view_in_zeros(kind, (4, 6))[0] for _ in firsts]
    for u, at in zip(tiles, firsts, strict=True):
        u[1:-1, 1:-1] = whole[at : at + 2]
    with plan:
        plan.exchange(*tiles)
    for u, at in zip(tiles, firsts, strict=True):
        np.testing.assert_array_equal(u, np.pad(whole, 1, "wrap")[at : at + 4])


def test_a_box_names_its_array_where_they_share_memory(ctx, right):
    u = np.array([ctx.pid, -1])
    with pytest.raises(ValueError, match=r"lies in arrays \[0, 1\]"):
        ctx.halo_create_boxes(u, u, sources=[Box(u[:1], [ctx.pid])], targets=[])
    sources, targets = [Box(u[:1], [ctx.pid], array=0)], [Box(u[1:], [right], array=1)]
    other = np.zeros_like(u)
    with ctx.halo_create_boxes(u, u, sources=sources, targets=targets) as plan:
        plan.exchange(u + 1, other)
    assert other.tolist() == [0, right + 1]


def test_arrays_may_lie_in_each_others_gaps(ctx, right):
    whole = distinct((4, 6)) + ctx.pid
    a, b = whole[:, :3], whole[::-1, 3:]
    sources, targets = [Box(a[1:3], (2 * ctx.pid, 0))], [Box(b[1:3], (2 * right, 0))]
    with ctx.halo_create_boxes(a, b, sources=sources, targets=targets) as plan:
        plan.exchange(a, b)
    np.testing.assert_array_equal(b[1:3], distinct((4, 6))[1:3, :3] + right)


@pytest.mark.parametrize("index", [np.s_[2:4, 2:4], np.s_[2:3, :], np.s_[2:3, 1:4]])
def test_a_box_may_not_reach_into_the_gaps_of_its_array(ctx, index):
    whole = np.zeros((6, 7))
    with pytest.raises(ValueError, match="not a view of any"):
        ctx.halo_create_boxes(whole[:, 1::2], sources=[], targets=[Box(whole[index], (0, 0))])


def test_more_fields_on_one_pattern(ctx):
    rows, columns = rows_and_columns(ctx)
    whole = distinct((2, 5, 7, 3), "i2")
    with ctx.halo_create_transpose(rows, columns, like=(rows.zeros()[::-1], columns.zeros())) as t:
        plan = ctx.halo_create_like(t, 2, ("i2", 3))
    sources = [field[rows.block()][::-1].copy()[::-1] for field in whole]
    targets = [columns.zeros(("i2", 3)) for _ in whole]
    with plan, ctx.halo_create_like(plan) as single:
        plan.exchange(sources[0], targets[0], sources[1], targets[1])
        np.testing.assert_array_equal(targets, whole[:, *columns.block()])
        single.exchange(sources[1], targets[0])
        np.testing.assert_array_equal(targets[0], targets[1])


U = np.zeros((4, 2))


@pytest.mark.parametrize(
    ("bad", "text"),
    [
        ([], "needs a box"),
        ([(U, [0])], "not a Box"),
        ([Box(U.copy(), [9])], "not a view of any"),
        ([Box(U, [9], array=1)], "must be from 0 to 0"),
        ([Box(U, [9, 0, 0])], "has 2 axes, but needs 3"),
        ([Box(U, [2**63])], "each of first"),
        ([Box(U[:, ::-1], [9])], "must be contiguous"),
        ([Box(U.ravel()[1:-1].reshape(3, 2), [9])], "starts inside a cell"),
        ([Box(U.view("i8"), [9])], "has cells of float64"),
        ([Box(np.broadcast_to(U[0], (9, 2)), [99])], "stride"),
        ([Box(U, [99]), Box(U, [100])], "overlap at position"),
    ],
)
def test_a_bad_box_on_one_process_fails_on_all(ctx, bad, text):
    with refused_by_last(ctx, text) as is_last:
        ctx.halo_create_boxes(U, sources=bad if is_last else [Box(U[:0], [0])], targets=[])


def test_a_bad_transpose_on_one_process_fails_on_all(ctx):
    rows, columns = rows_and_columns(ctx)
    for bad, text in [
        ({"dst": ctx.grid((7, 5))}, "global shape"),
        ({"src": (5, 7)}, "not a Grid"),
        ({"dtype": float, "like": (rows.zeros(), columns.zeros())}, "not both"),
        ({"dtype": object}, "holds pointers"),
        ({"like": (rows.zeros(), columns.zeros(ghosts=1))}, "but its block has"),
        ({"like": (rows.zeros(), columns.zeros(int))}, "dst has cells of int64"),
    ]:
        with refused_by_last(ctx, text) as is_last:
            ctx.halo_create_transpose(**{"src": rows, "dst": columns, **(bad if is_last else {})})


def test_global_shapes_must_agree(ctx):
    needs_peers(ctx)
    with refused_by_last(ctx, "on pid 0, but") as is_last:
        ctx.halo_create_transpose(*rows_and_columns(ctx, (5, 7 + is_last)))


def test_an_idle_process_needs_no_array(ctx):
    arrays = [distinct(2)] if ctx.pid == 0 else []
    u = arrays[0] if arrays else np.empty(0)
    with ctx.halo_create_boxes(
        *arrays, sources=[Box(u[:1], [0])], targets=[Box(u[1:], [0])]
    ) as plan:
        plan.exchange(*arrays)
    assert (u == 1).all()


def test_a_grid_plan_is_no_model(ctx):
    halo = ctx.halo_create(ctx.grid(ctx.nprocs), np.zeros(3)[::-1])
    with halo, pytest.raises(rdma4py.Error, match="model is no box"):
        ctx.halo_create_like(halo)
