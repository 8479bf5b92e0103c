"""The arrays and streams of the library that TEST_ARRAYS names. Every process runs this."""

import math
import os

import libraries
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rdma4py

SMALL, LARGE = 100, 3 * 2**20


@pytest.fixture(scope="session")
def library():
    return libraries.BY_NAME[os.environ["TEST_ARRAYS"]]()


@pytest.fixture
def ctx(library):
    """A context for each test, so that one failure does not spoil the next test."""
    with rdma4py.Context() as context:
        yield context


@pytest.fixture(params=["default", "default, given", "new", "new, given"])
def stream(request, library, ctx):
    """The test works on a stream. This is the one that it gives to rdma4py, or None."""
    if not library.is_writable:
        pytest.skip("its arrays cannot be written")
    with library.stream(request.param.startswith("default")) as current:
        given = current if request.param.endswith("given") else None
        ctx.set_stream(given)
        yield given
        ctx.set_stream(None)


def neighbours(ctx):
    return (ctx.pid - 1) % ctx.nprocs, (ctx.pid + 1) % ctx.nprocs


def values(pid, shape, step=0):
    return np.arange(np.prod(shape), dtype=float).reshape(shape) + 1e7 * pid + 1e8 * step


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_an_array_is_a_source(ctx, library, size):
    left, right = neighbours(ctx)
    u, x = ctx.zeros(size), library.array(values(ctx.pid, size))
    ctx.put(x, right, u)
    total = ctx.allreduce(x)
    ctx.fence()
    assert_array_equal(u, values(left, size))
    assert_array_equal(total, sum(values(pid, size) for pid in range(ctx.nprocs)))


def test_an_exact_sum(library):
    terms = np.tile([2.0**80, 0.1, -(2.0**80)], 1000)
    assert float(rdma4py.ExactSum(library.array(terms))) == math.fsum(terms)


def test_an_immutable_array_is_no_destination(ctx, library):
    if library.is_writable:
        pytest.skip("its arrays can be written")
    with pytest.raises(rdma4py.Error, match="read-only"):
        ctx.get(ctx.pid, ctx.zeros(3), library.array(np.zeros(3)))


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_puts_and_gets_come_after_queued_work(ctx, library, stream, size):
    left, right = neighbours(ctx)
    u, x, got = (library.array(np.zeros(size)) for _ in range(3))
    ctx.register_global(u)
    for step in range(2):
        library.assign_slowly(
            (u, values(ctx.pid, size, step + 5)), (x, values(ctx.pid, size, step))
        )
        ctx.put(x, right, u)
        ctx.get(right, u, got)
        ctx.fence()
        assert_array_equal(library.read(got), values(right, size, step + 5))
        assert_array_equal(library.read(u), values(left, size, step))


def test_a_large_put_is_not_bounced(ctx, library):
    if not (library.is_shared and library.is_writable):
        pytest.skip("its memory cannot be shared")
    u, x = library.array(np.zeros(LARGE)), library.array(values(ctx.pid, LARGE))
    ctx.register_global(u)
    ctx.stats_start()
    ctx.put(x, neighbours(ctx)[1], u)
    ctx.fence()
    assert (ctx.stats().device_ipc, ctx.stats().bounced) == (8 * LARGE, 0)


def test_a_source_may_come_from_another_stream(ctx, library, stream):
    left, right = neighbours(ctx)
    u = ctx.zeros(SMALL)
    with library.stream(is_default=False):
        x = library.array(np.zeros(SMALL))
        library.assign_slowly((x, values(ctx.pid, SMALL)))
        ctx.put(x, right, u)
    ctx.fence()
    assert_array_equal(u, values(left, SMALL))


def test_views_accumulates_and_collectives(ctx, library, stream):
    left, right = neighbours(ctx)
    shape = 6, 8
    u, x, total = (library.array(np.zeros(shape)) for _ in range(3))
    old = library.array(np.zeros(1))
    ctx.register_global(u)
    library.assign_slowly((u, values(ctx.pid, shape)), (x, values(ctx.pid, shape)))
    ctx.put(x[:2, 1::2], right, u[:2, ::2])
    ctx.accumulate(x[2:4], right, u[2:4])
    ctx.fetch_op(1.0, right, u[5, 7:], out=old)
    ctx.allreduce(x, out=total)
    ctx.fence()
    wanted, sent = values(ctx.pid, shape), values(left, shape)
    wanted[:2, ::2] = sent[:2, 1::2]
    wanted[2:4] += sent[2:4]
    wanted[5, 7] += 1
    assert_array_equal(library.read(u), wanted)
    assert_array_equal(library.read(old), values(right, shape)[5, 7:])
    assert_array_equal(library.read(total), sum(values(pid, shape) for pid in range(ctx.nprocs)))


def test_a_halo(ctx, library, stream):
    left, right = neighbours(ctx)
    shape = 34, 50
    grid = ctx.grid(((shape[0] - 2) * ctx.nprocs, shape[1] - 2), (0, 1), periodic=True)
    u = library.array(np.zeros(shape))
    with ctx.halo_create(grid, u) as plan:
        plan.set_stream(stream)
        # From the third exchange on, the host waits for nothing by itself.
        for step in range(4):
            wanted = values(ctx.pid, shape, step)
            library.assign_slowly((u, wanted))
            plan.begin(u)
            plan.end()
            wanted[0], wanted[-1] = values(left, shape, step)[-2], values(right, shape, step)[1]
            wanted[:, 0], wanted[:, -1] = wanted[:, -2], wanted[:, 1]
            assert_array_equal(library.read(u), wanted)
