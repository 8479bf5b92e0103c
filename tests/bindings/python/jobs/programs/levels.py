"""mpi4py starts MPI at the thread level that the argument names, and finalises it early."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import mpi4py
import numpy as np
import pytest

mpi4py.rc.thread_level = sys.argv[1]
from mpi4py import MPI  # noqa: E402

import rdma4py  # noqa: E402


def steps(ctx, delay):
    """Each process starts with another context, so the two threads must wait at the same time."""
    time.sleep(delay)
    u = ctx.zeros(5000)
    for step in range(50):
        ctx.accumulate(np.ones(5000), (ctx.pid + 1) % ctx.nprocs, u)
        total = ctx.allreduce(step)
        ctx.fence()
        assert total == step * ctx.nprocs
    assert (u == 50).all()


contexts = [rdma4py.Context(), rdma4py.Context()]
pid = contexts[0].pid
with ThreadPoolExecutor(2) as pool:
    if MPI.Query_thread() == MPI.THREAD_MULTIPLE:
        list(pool.map(steps, contexts, [0.1 * (pid % 2), 0.1 * (1 - pid % 2)]))
    else:
        for call in (contexts[0].fence, contexts[0].close, rdma4py.Context):
            with pytest.raises(rdma4py.Error, match="main thread only"):
                pool.submit(call).result()
        u = contexts[0].zeros(1)
        pool.submit(contexts[0].thread_queue(0).put, 1.0, pid, u).result()
        contexts[0].fence()
        assert u[0] == 1
    if pid == 0:
        pool.submit(contexts.__delitem__, 1).result()
ctx = contexts[0]
ctx.fence()
if pid != 0:
    with pytest.raises(rdma4py.Error, match="rdma_finalize"):
        contexts[1].fence()

with rdma4py.Context() as split:
    view = ctx.zeros(100_000)[1::2]
    view[:] = 5
    ctx.put(np.ones(50_000), pid, view)
    split.put(np.ones(100_000), (pid + 1) % ctx.nprocs, split.zeros(100_000))
    split.fence_begin()
    MPI.Finalize()
    for call in (split.fence_end, ctx.fence, ctx.describe, partial(ctx.zeros, 1), rdma4py.Context):
        with pytest.raises(rdma4py.Error, match="finalised"):
            call()
    with pytest.raises(rdma4py.Error, match="finalised"):
        ctx.put(1.0, pid, view)
assert ctx.closed
ctx.close()
del ctx, contexts, split
assert (view == 5).all()
print("done\n", end="")
