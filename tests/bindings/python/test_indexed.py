"""Indexed transfers, against NumPy's indexing of all processes' arrays laid end to end."""

import numpy as np
import pytest

from rdma4py import Status
from samples import ARITHMETIC, DTYPES, UFUNCS, check_same, refused, sample, shared


class Spread:
    """An array whose rows the processes share unevenly. Pid 1 has none."""

    def __init__(self, ctx, row=(), dtype="f8"):
        self.starts = np.cumsum([0, *(0 if pid == 1 else 5 + pid for pid in range(ctx.nprocs))])
        self.whole = sample(7, (self.starts[-1], *row), dtype)
        self.own = slice(*self.starts[ctx.pid : ctx.pid + 2])
        self.array = shared(ctx, self.whole[self.own])

    def indices(self, pid, shape=30):
        return np.random.default_rng(pid).integers(0, len(self.whole), shape)

    def arguments(self, pid, with_pids, shape=30):
        indices = self.indices(pid, shape)
        pids = np.searchsorted(self.starts, indices, side="right") - 1
        if with_pids:
            return {"indices": indices - self.starts[pids], "pids": pids}
        return {"indices": indices}

    def check(self, note=""):
        check_same(self.array, self.whole[self.own], note)


@pytest.mark.parametrize("with_pids", [False, True])
@pytest.mark.parametrize("row", [(), (1,), (3,), (2, 3), (0,)])
def test_rows(ctx, row, with_pids):
    spread, shape = Spread(ctx, row), (4, 5)
    where, u, whole = spread.arguments(ctx.pid, with_pids, shape), spread.array, spread.whole
    values = [sample(pid, (*shape, *row)) for pid in range(ctx.nprocs)]
    got = ctx.get_indexed(u, **where)
    ctx.put_indexed(np.asfortranarray(values[ctx.pid]), u, **where)
    ctx.accumulate_indexed(values[ctx.pid][::-1], u, **where)
    ctx.accumulate_indexed(2, u, op="product", **where)
    old = ctx.fetch_op_indexed(values[ctx.pid], u, op="max", **where)
    ctx.fence()
    check_same(got, whole[spread.indices(ctx.pid, shape)])
    for pid in range(ctx.nprocs):
        indices, olds = spread.indices(pid, shape), np.zeros_like(old)
        for at in np.ndindex(shape):
            whole[indices[at]] = values[pid][at]
        np.add.at(whole, indices, values[pid][::-1])
        np.multiply.at(whole, indices, 2)
        for at in np.ndindex(shape):
            olds[at] = whole[indices[at]]
            whole[indices[at]] = np.maximum(olds[at], values[pid][at])
        if pid == ctx.pid:
            check_same(old, olds)
    spread.check()


def test_every_dtype_moves(ctx):
    spreads = [Spread(ctx, (2,), dtype) for dtype in DTYPES]
    results = []
    for it in spreads:
        results.append(ctx.get_indexed(it.array, it.indices(ctx.pid)))
        ctx.put_indexed(it.whole[0, 0], it.array, [ctx.pid + 1])
    ctx.fence()
    for it, result in zip(spreads, results, strict=True):
        check_same(result, it.whole[it.indices(ctx.pid)], result.dtype)
        it.whole[1 : ctx.nprocs + 1] = it.whole[0, 0]
        it.check(result.dtype)


def test_every_operation_accumulates(ctx):
    memory = ctx.zeros(64 * len(ARITHMETIC), "u1")
    rows = memory.reshape(-1, 64)
    for k, (dtype, op) in enumerate(ARITHMETIC):
        row = rows[k].view(dtype)
        row[...] = sample(9, row.size, dtype)
        indices = k * row.size + np.array([0, 3, 1, 3])
        ctx.accumulate_indexed(sample(k, 4, dtype), memory.view(dtype), indices, op, ctx.pid)
    ctx.fence()
    for k, (dtype, op) in enumerate(ARITHMETIC):
        expected = sample(9, rows[k].view(dtype).size, dtype)
        UFUNCS[op].at(expected, [0, 3, 1, 3], sample(k, 4, dtype))
        check_same(rows[k].view(dtype), expected, (dtype, op))


def test_indices_of_any_form(ctx):
    spread = Spread(ctx)
    numbers = np.arange(5)
    forms = [3, np.uint8(2), [], [4, 0], [[1], [2]], range(3), numbers[::-2], numbers.astype("u8")]
    forms += [numbers.astype("i1"), np.nonzero(numbers % 2), np.broadcast_to(1, (2, 2))]
    forms += [np.frombuffer(b"." + numbers.tobytes(), int, offset=1)]
    results = [ctx.get_indexed(spread.array, form) for form in forms]
    given, single = np.zeros(2), np.zeros(1)
    assert ctx.get_indexed(spread.array, [4, 1], given, pids=0) is given
    assert ctx.get_indexed(spread.array, 2, single) is single
    ctx.fence()
    for form, result in zip(forms, results, strict=True):
        check_same(result, spread.whole[form], form)
    check_same(given, spread.whole[[4, 1]])
    check_same(single, spread.whole[[2]])


def test_the_call_copies_its_arrays(ctx, left, right):
    u = ctx.zeros(100)
    values, indices, pids = sample(ctx.pid, 100), np.arange(100), np.full(100, right, np.intc)
    ctx.put_indexed(values, u, indices, pids)
    values[...] = indices[...] = pids[...] = 0
    ctx.fence()
    check_same(u, sample(left, 100))


def test_a_flat_view_names_single_elements_even_of_an_empty_array(ctx):
    spread = Spread(ctx, (3,))
    ctx.accumulate_indexed(1, spread.array.ravel(), [1, spread.whole.size - 1])
    ctx.fence()
    spread.whole.ravel()[[1, -1]] += ctx.nprocs
    spread.check()


def test_rows_must_have_one_shape_on_processes_that_have_any(ctx):
    if ctx.nprocs == 1:
        pytest.skip("needs two processes")
    with refused("rows of pid . *'s array have another shape"):
        ctx.get_indexed(ctx.zeros((2, 2 + ctx.pid)), [0])
    u = ctx.zeros((0, 0) if ctx.pid else (2, 3))
    if ctx.pid == 0:
        ctx.put_indexed(1, u, [1])
    ctx.fence()
    assert u.tolist() == ([] if ctx.pid else [[0, 0, 0], [1, 1, 1]])


@pytest.mark.parametrize("row", [(), (4,)])
def test_bad_indices_refuse_the_whole_call(ctx, row):
    u = ctx.zeros((3, *row))
    calls = [
        lambda *args, **keywords: ctx.put_indexed(1, *args, **keywords),
        lambda *args, **keywords: ctx.accumulate_indexed(1, *args, **keywords),
        lambda *args, **keywords: ctx.fetch_op_indexed(1, *args, **keywords),
        ctx.get_indexed,
    ]
    for call in calls:
        for indices in [[0, -1], [0, 3 * ctx.nprocs], [0, 2**62], [0, -(2**63)]]:
            with refused(r"indices\[", Status.RANGE):
                call(u, indices)
        with refused(r"indices\[", Status.RANGE):
            call(u, [0, 3], pids=0)
        with refused(r"pids\[", Status.PID):
            call(u, [0, 0], pids=[0, ctx.nprocs])
        for indices in [[True, False, True], np.ones(3, bool), [1.0], np.ones(1)]:
            with refused("indices has dtype .*, but must be integers"):
                call(u, indices)
        with refused("indices is a tuple"):
            call(u, ([0], [1]))
        with refused("indices has the number 9223372036854775808"):
            call(u, np.array([2**63], "u8"))
        with refused("pids has the number 4294967296"):
            call(u, [0], pids=[2**32])
        with refused(r"pids has shape \(1,\), but indices has shape \(2,\)"):
            call(u, [0, 1], pids=[0])
        for part in [u[1:], u[:2], u[::-1], u[::2]]:
            with refused("must be a whole registered array"):
                call(part, [0])
        with refused("is not a registered array", Status.UNREGISTERED):
            call(u.copy(), [0])
    ctx.fence()
    assert not u.any()
