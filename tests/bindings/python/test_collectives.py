"""The collectives that a fence completes."""

import functools

import numpy as np
import pytest

from rdma4py import Status
from samples import ARITHMETIC, DTYPES, RECORD, UFUNCS, check_same, refused, sample


def identity(op, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return op in ("product", "min", "and")
    if op in ("min", "max"):
        ends = (
            (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        return ends[op == "min"]
    return ~dtype.type(0) if op == "and" else int(op == "product")


def test_every_operation_reduces(ctx):
    def of(pid, dtype):
        return sample(pid, (3, 4), dtype).T[::-1]

    totals = [ctx.allreduce(of(ctx.pid, dtype), op) for dtype, op in ARITHMETIC]
    scans = [ctx.exscan(of(ctx.pid, dtype), op=op) for dtype, op in ARITHMETIC]
    ctx.fence()
    for total, scan, (dtype, op) in zip(totals, scans, ARITHMETIC, strict=True):
        terms = [of(pid, dtype) for pid in range(ctx.nprocs)]
        start = np.full((4, 3), identity(op, dtype), dtype)
        check_same(total, functools.reduce(UFUNCS[op], terms), (dtype, op))
        check_same(scan, functools.reduce(UFUNCS[op], terms[: ctx.pid], start), (dtype, op))
        if dtype == "?":
            assert scan.view("u1").max() <= 1


def test_every_dtype_is_broadcast_and_gathered(ctx):
    root = ctx.nprocs - 1
    copies = [ctx.broadcast(sample(ctx.pid, (2, 3), dtype).T, root) for dtype in DTYPES]
    tables = [ctx.allgather(sample(ctx.pid, (2, 3), dtype).T) for dtype in DTYPES]
    ctx.fence()
    for copy, table, dtype in zip(copies, tables, DTYPES, strict=True):
        each = np.stack([sample(pid, (2, 3), dtype).T for pid in range(ctx.nprocs)])
        check_same(copy, each[root], dtype)
        check_same(table, each, dtype)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (3, 2), (50_000,)])
def test_in_place_and_unaligned(ctx, shape):
    def unaligned(values):
        array = np.zeros(values.nbytes + 1, "u1")[1:].view(values.dtype).reshape(values.shape)
        array[...] = values
        return array

    each = np.stack([sample(pid, shape) for pid in range(ctx.nprocs)])
    total, scan, copy = (unaligned(each[ctx.pid, ...]) for _ in range(3))
    table = unaligned(np.zeros_like(each))
    table[ctx.pid] = each[ctx.pid]
    assert ctx.allreduce(total, out=total) is total
    assert ctx.exscan(scan, out=scan) is scan
    assert ctx.broadcast(copy, out=copy) is copy
    assert ctx.allgather(table[ctx.pid, ...], out=table) is table
    ctx.fence()
    check_same(total, each.sum(0))
    check_same(scan, each[: ctx.pid].sum(0))
    check_same(copy, each[0])
    check_same(table, each)


def test_a_result_in_fortran_order(ctx):
    each = np.stack([sample(pid, (4, 5, 6)) for pid in range(ctx.nprocs)])
    total, copy = np.asfortranarray(each[ctx.pid]), np.zeros((4, 5, 6), order="F")
    assert ctx.allreduce(total, out=total) is total
    ctx.broadcast(each[ctx.pid], out=copy)
    with refused("out must be contiguous, in C order"):
        ctx.allgather(copy, out=np.asfortranarray(each))
    ctx.fence()
    check_same(total, each.sum(0))
    check_same(copy, each[0])


def test_equal_dtypes_agree_however_they_are_spelled(ctx):
    numbers = ctx.allgather(np.array(ctx.pid, "q" if ctx.pid else "l"))
    records = ctx.broadcast(np.ones(1, RECORD).view(np.recarray if ctx.pid else np.ndarray))
    ctx.fence()
    check_same(numbers, np.arange(ctx.nprocs))
    check_same(records, np.ones(1, RECORD))


def test_python_s_numbers_take_the_dtype_of_out(ctx):
    results = np.zeros(3, "f4")
    ctx.allreduce(ctx.pid, "max", results[1:2])
    count, any_odd = ctx.allreduce(1), ctx.allreduce(ctx.pid % 2 == 1, "or")
    ctx.fence()
    assert results.tolist() == [0, ctx.nprocs - 1, 0]
    check_same(count, ctx.nprocs)
    check_same(any_odd, ctx.nprocs > 1)


def test_only_the_root_needs_a_source(ctx):
    out = np.zeros(2)
    with refused("src may be None only on other processes than the root"):
        ctx.broadcast(None, ctx.pid, out)
    with refused("only if out gives the shape"):
        ctx.broadcast(None)
    with refused("there is no pid", Status.PID):
        ctx.broadcast(1, root=ctx.nprocs)
    ctx.broadcast(None if ctx.pid else [1, 2], out=out)
    ctx.fence()
    assert out.tolist() == [1, 2]


def test_a_peer_fence_takes_the_sources_and_leaves_the_results(ctx):
    source = np.ones(1000)
    total, table = ctx.allreduce(source), ctx.allgather(ctx.pid + 1)
    ctx.fence_peers([])
    assert not total.any()
    assert not table.any()
    source[...] = 5
    ctx.fence()
    assert (total == ctx.nprocs).all()
    check_same(table, np.arange(ctx.nprocs) + 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda ctx, odd: ctx.allreduce(1.0 if odd else 1),
        lambda ctx, odd: ctx.allreduce(1, "max" if odd else "min"),
        lambda ctx, odd: ctx.allgather([1] * (1 + odd)),
        lambda ctx, odd: ctx.broadcast(1, root=int(odd)),
        lambda ctx, odd: ctx.broadcast(0 if odd else 1.5),
        lambda ctx, odd: ctx.allgather(0 if odd else 1.5),
        lambda ctx, odd: ctx.allgather(np.zeros(1, "M8[s]" if odd else "M8[ms]")),
        lambda ctx, odd: ctx.broadcast(np.zeros(1, "i4,f4" if odd else "f4,i4")),
        lambda ctx, odd: ctx.allreduce(np.zeros((2, 3) if odd else (3, 2))),
        lambda ctx, odd: ctx.allgather(np.zeros((2, 3) if odd else 6)),
        lambda ctx, odd: ctx.allreduce(np.eye(2), out=np.eye(2, order="F" if odd else "C")),
        lambda ctx, odd: odd or ctx.exscan(1),
    ],
)
def test_collectives_that_differ_refuse_the_fence_on_all(ctx, call):
    if ctx.nprocs == 1:
        pytest.skip("needs two processes")
    call(ctx, ctx.pid == 1)
    with refused("collective", Status.MISMATCH):
        ctx.fence()
