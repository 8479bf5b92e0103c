"""Nothing here is a failure, so the job ends with status 0 and prints only "done"."""

import atexit
import code
import contextlib
import io
import multiprocessing
import os
import pickle
import sys
import threading
import time
import warnings

import numpy as np

import rdma4py

warnings.filterwarnings("ignore", "This process .* is multi-threaded")

ctx = rdma4py.Context()
right = (ctx.pid + 1) % ctx.nprocs
small, large, freed = ctx.zeros(10), ctx.zeros(100_000), ctx.zeros(100_000)
small[:] = large[:] = freed[:] = 1
ctx.free(freed)
total = ctx.allreduce(np.ones(1000))


def in_child(_task=None):
    for call in (ctx.fence, rdma4py.Context, lambda: ctx.put(2.0, right, large)):
        try:
            call()
        except rdma4py.Error as error:
            assert "forked child" in str(error)  # noqa: PT017
        else:
            raise AssertionError
    ctx.close()
    return small.sum() + large.sum() + freed.sum()


# A child goes through the whole of Python's exit, in each way.
for status in (0, 3, 1):
    if (child := os.fork()) == 0:
        assert in_child() == 200_010
        sys.stderr = io.StringIO()
        del small, large, freed, ctx
        if status == 1:
            raise ValueError
        sys.exit(status)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == status
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map(in_child, [0, 1]) == [200_010] * 2
ctx.fence()
assert (total == ctx.nprocs).all()
assert small.all() and large.all() and freed.all()  # noqa: PT018

# What a logger, a console and a parser of arguments do.
with contextlib.redirect_stderr(io.StringIO()) as text:
    try:
        raise ValueError
    except ValueError:
        sys.excepthook(*sys.exc_info())
    code.InteractiveInterpreter().runsource("raise KeyError")
assert text.getvalue().count("Traceback") == 2
try:
    sys.exit(2)
except SystemExit as error:
    assert error.code == 2  # noqa: PT017
    assert type(pickle.loads(pickle.dumps(error))) is SystemExit  # noqa: PT017
assert pickle.loads(pickle.dumps(sys.exit)) is sys.exit
threading.Thread(target=sys.exit, args=[3]).start()

# Contexts are left open: with a queued transfer, in a split fence, and on one process only.
ctx.put(np.ones(100_000), right, large)
split = rdma4py.Context()
split.put(np.ones(100_000), right, split.zeros(100_000))
split.fence_begin()
lopsided = rdma4py.Context()
if ctx.pid == 0:
    del lopsided
threading.Thread(target=time.sleep, args=[1000], daemon=True).start()


def last():
    ctx.fence()
    assert large.all()
    print("done\n", end="")


atexit.register(last)
if ctx.pid == 0:
    sys.exit(0)
