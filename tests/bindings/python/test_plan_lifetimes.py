import gc
import mmap
import os
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

import rdma4py
from plan_support import needs_peers


def ring(ctx, size=1):
    grid = ctx.grid((ctx.nprocs, size), (0, 1), True)
    return ctx.halo_create(grid, np.zeros((3, size)), ghosts=(1, 0))


def begin_halo(ctx, u):
    plan = ring(ctx)
    plan.begin(u)
    return plan


def begin_faces(ctx, u):
    plan = ctx.halo_create_faces([rdma4py.Face(ctx.pid, 3, 3)])
    plan.begin([u], [u])
    return plan


def begin_swap(ctx, u):
    plan = ctx.halo_create_line(ctx.pid, ctx.pid, 3)
    plan.swap_begin(u, u, u, u)
    return plan


each_kind = pytest.mark.parametrize("begin", [begin_halo, begin_faces, begin_swap])


def begin_on_temporary(ctx, begin):
    u = np.zeros((3, 1))
    return begin(ctx, u), weakref.ref(u)


@each_kind
def test_arrays_live_until_the_end(ctx, begin):
    plan, alive = begin_on_temporary(ctx, begin)
    with plan:
        assert alive() is not None
        plan.end()
        assert alive() is None


def test_whole_and_refused_exchanges_keep_nothing(ctx):
    u, wrong = np.zeros((3, 1)), np.zeros(3)
    counts = sys.getrefcount(u), sys.getrefcount(wrong)
    with ring(ctx) as plan:
        plan.exchange(u)
        with pytest.raises(ValueError, match="has shape"):
            plan.exchange(wrong)
        assert (sys.getrefcount(u), sys.getrefcount(wrong)) == counts


@each_kind
def test_calls_out_of_turn(ctx, begin):
    plan, _ = begin_on_temporary(ctx, begin)
    for call in (getattr(plan, "swap", None) or plan.exchange, plan.destroy, ctx.close):
        with pytest.raises(rdma4py.Error, match="in flight") as caught:
            call()
        assert caught.value.status == rdma4py.Status.BUSY
    plan.end()
    for call in (plan.end, plan.test):
        with pytest.raises(rdma4py.Error, match="no exchange in flight"):
            call()
    plan.destroy()
    plan.destroy()
    for call in (plan.end, lambda: plan.set_name("x"), lambda: plan.set_stream(None)):
        with pytest.raises(rdma4py.Error, match="destroyed"):
            call()


def test_names(ctx):
    with ring(ctx) as plan:
        plan.set_name("pressure")
        plan.set_name(None)
        with pytest.raises(rdma4py.Error) as caught:
            plan.set_name("x" * 1000)
    assert caught.value.status == rdma4py.Status.LIMIT


@each_kind
def test_a_plan_may_be_dropped_in_flight(ctx, begin, left):
    plans = [begin_on_temporary(ctx, begin)]
    alive = plans[0][1]
    # Any collective call in the destructor would meet another process's fence.
    for pid in range(ctx.nprocs):
        if pid == ctx.pid:
            plans.clear()
        ctx.fence()
    assert alive() is None
    u = np.full((3, 1), 1.0 * ctx.pid)
    with ring(ctx) as plan:
        plan.exchange(u)
    assert u[0] == left


def test_an_exception_leaves_a_with_statement_without_waiting(ctx):
    plan = ring(ctx)
    if ctx.pid == 0:
        with pytest.raises(KeyError), plan:
            raise KeyError
        with pytest.raises(rdma4py.Error, match="destroyed"):
            plan.exchange(np.zeros((3, 1)))
    ctx.fence()


def test_another_thread_runs_and_drops_a_plan_during_an_exchange(ctx, tmp_path):
    needs_peers(ctx)
    name = np.frombuffer(bytes(tmp_path / "go").ljust(4096), "u1")
    name = ctx.broadcast(name)
    ctx.fence()
    go, u, errors = Path(name.tobytes().decode().rstrip()), np.zeros((3, 1)), []
    doomed = [begin_halo(ctx, u.copy())]

    def interfere():
        while not errors:
            try:
                ctx.transport_name(0)
            except rdma4py.Error:
                doomed.clear()
                for call in (plan.destroy, lambda: plan.exchange(u), ctx.close):
                    try:
                        call()
                    except rdma4py.Error as error:
                        errors.append(error.status)
        go.touch()

    with ring(ctx) as plan:
        if ctx.pid == 0:
            thread = threading.Thread(target=interfere)
            thread.start()
            plan.exchange(u)
            thread.join()
            assert errors == [rdma4py.Status.BUSY] * 3
        else:
            while not go.exists():
                threading.Event().wait(0.002)
            plan.exchange(u)
    doomed.clear()


def test_an_array_cannot_destroy_the_plan_that_converts_it(ctx):
    class Meddler:
        def __dlpack_device__(self):
            plan.destroy()

        __dlpack__ = None

    with ring(ctx) as plan:
        with pytest.raises(rdma4py.Error, match="in another call"):
            plan.exchange(Meddler())
        plan.exchange(np.zeros((3, 1)))


def test_plans_outlive_their_context():
    with rdma4py.Context() as ctx:
        plan = ring(ctx)
    with pytest.raises(rdma4py.Error, match="closed"):
        plan.exchange(np.zeros((3, 1)))
    plan.destroy()

    with pytest.raises(KeyError), rdma4py.Context() as ctx:  # noqa: PT012
        plan, alive = begin_on_temporary(ctx, begin_faces)
        raise KeyError
    with pytest.raises(rdma4py.Error, match="closed"):
        plan.end()
    del plan
    assert alive() is None


@each_kind
def test_a_context_that_refers_to_its_plan_is_collected(begin):
    class Solver(rdma4py.Context):
        pass

    solver = Solver()
    solver.plan, alive = begin_on_temporary(solver, begin)
    del solver
    gc.collect()
    assert alive() is None


def mapped_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE


@pytest.mark.skipif(
    "asan" in os.getenv("LD_PRELOAD", ""), reason="the sanitizer keeps freed memory"
)
def test_dropped_plans_do_not_pile_up(ctx):
    """Each has several rows of buffers, which would show even beside malloc's caches."""

    def create_and_drop(count):
        for i in range(count):
            plan = ring(ctx, u.shape[1])
            (plan.begin if i % 2 else plan.exchange)(u)

    u = np.zeros((3, 2**17))
    create_and_drop(4)
    before = mapped_bytes()
    create_and_drop(24)
    assert mapped_bytes() - before < 48 * u[0].nbytes
