"""Threads and signal handlers, under MPI_THREAD_SERIALIZED. jobs/ has the other levels."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rdma4py


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as threads:
        yield threads


@pytest.fixture
def go(ctx, tmp_path_factory):
    """A file whose creation by pid 0 lets the others go on. So its waits last as long as needed."""
    if ctx.nprocs == 1:
        pytest.skip("one process never waits")
    name = str(tmp_path_factory.mktemp("go") / "go") if ctx.pid == 0 else ""
    name = ctx.broadcast(np.array([name], "U300"))
    ctx.fence()
    return Path(name[0])


def await_file(path):
    while not path.exists():
        time.sleep(0.005)


def refusal(call, *arguments):
    with pytest.raises(rdma4py.Error) as caught:
        call(*arguments)
    assert caught.value.status == rdma4py.Status.BUSY
    return str(caught.value)


def await_busy(ctx):
    while True:
        try:
            ctx.transport_name(0)
        except rdma4py.Error as error:
            if "another thread" in str(error):
                return
        time.sleep(0.001)


def split_fence(ctx):
    ctx.fence_begin()
    ctx.fence_end()


WAITS = {
    "fence": lambda ctx: ctx.fence(),
    "split": split_fence,
    "peers": lambda ctx: ctx.fence_peers(range(ctx.nprocs)),
    "zeros": lambda ctx: ctx.free(ctx.zeros(1)),
}


@pytest.mark.parametrize("wait", WAITS)
def test_another_thread_runs_during_a_wait(ctx, go, pool, wait):
    if ctx.pid == 0:
        pool.submit(lambda: (await_busy(ctx), go.touch()))
    else:
        await_file(go)
    WAITS[wait](ctx)


def test_a_second_thread_is_refused_during_a_wait(ctx, go, pool):
    other, dropped = rdma4py.Context(), [rdma4py.Context()]
    u, v, queue = ctx.zeros(10), other.zeros(10), ctx.thread_queue(0)

    def intrude():
        try:
            await_busy(ctx)
            for call in [(ctx.fence,), (ctx.close,), (ctx.zeros, 1), (queue.put, 1.0, 0, u)]:
                assert "in a call of another thread" in refusal(*call)
            for call in (other.fence, other.close, rdma4py.Context):
                assert "MPI takes one at a time" in refusal(call)
            other.put(1.0, 0, v)
            dropped.clear()
        finally:
            go.touch()

    if ctx.pid == 0:
        intruder = pool.submit(intrude)
        ctx.fence()
        intruder.result()
        # The context that was dropped during the wait is given up in the next one.
        other.fence()
        assert (v == 1).all()
    else:
        await_file(go)
        ctx.fence()
        with pytest.raises(rdma4py.Error, match="rdma_finalize"):
            dropped[0].fence()
        other.fence()
    other.close()
    ctx.free(u)


def test_threads_take_turns(ctx, pool):
    other = pool.submit(rdma4py.Context).result()
    total = other.allreduce(1)
    pool.submit(other.fence_begin).result()
    other.fence_end()
    pool.submit(other.close).result()
    assert total == ctx.nprocs


def test_thread_queues_give_one_order(ctx, right, pool):
    u = ctx.zeros((2, 100))
    together = threading.Barrier(4)

    def work(index):
        queue = ctx.thread_queue(index)
        together.wait()
        for _ in range(50):
            queue.put(np.full(100, float(index)), right, u[0])
            queue.accumulate(np.ones(100), right, u[1])
            time.sleep(0)

    list(pool.map(work, [3, 2, 1, 0]))
    ctx.fence()
    assert (u == [[3], [200]]).all()
    ctx.free(u)


def test_a_call_that_races_with_fences_lands_or_is_refused(ctx, pool):
    u = ctx.zeros(100)
    stop = threading.Event()

    def work(queue):
        accepted = 0
        while not stop.is_set():
            try:
                queue.accumulate(np.ones(100), ctx.pid, u)
                accepted += 1
            except rdma4py.Error as error:
                assert error.status == rdma4py.Status.BUSY  # noqa: PT017
            time.sleep(0)
        return accepted

    workers = [pool.submit(work, queue) for queue in (ctx, ctx.thread_queue(0))]
    for _ in range(50):
        ctx.fence()
        time.sleep(0.0002)
        split_fence(ctx)
    stop.set()
    accepted = sum(worker.result() for worker in workers)
    ctx.fence()
    assert (u == accepted).all()
    ctx.free(u)


def test_a_handler_that_returns_does_not_end_the_wait(ctx, go, pool):
    other, dropped = rdma4py.Context(), [rdma4py.Context()]
    u, refusals = other.zeros(1), []

    def handler(_number, _frame):
        calls = [(ctx.fence,), (ctx.close,), (other.fence,), (other.put, u, 0, u)]
        refusals.extend(refusal(*call) for call in [*calls, (rdma4py.Context,)])
        dropped.clear()
        go.touch()

    previous = signal.signal(signal.SIGUSR1, handler)
    total = ctx.allreduce(1)
    if ctx.pid == 0:
        pool.submit(lambda: (await_busy(ctx), signal.raise_signal(signal.SIGUSR1)))
    else:
        await_file(go)
    ctx.fence()
    signal.signal(signal.SIGUSR1, previous)
    assert total == ctx.nprocs
    assert ["signal handler" in text for text in refusals] == [True] * 5 * (ctx.pid == 0)
    other.close()
