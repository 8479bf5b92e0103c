"""Pid 1 fails. The arguments are words that say how, and what the others are doing meanwhile."""

import atexit
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

words = sys.argv[1:]
if "mpi4py" in words:
    from mpi4py import MPI
if "no-shutdown" in words:
    shutdown = vars(threading).pop("_shutdown")

import rdma4py  # noqa: E402

if "no-shutdown" in words:
    threading._shutdown = shutdown


def slow_handler():
    """It takes longer than the library gives a failing process."""
    time.sleep(1.5 if "slow" in words else 0)
    log.write(" and a handler")


def wait_in_handler(ctx):
    try:
        ctx.fence()
    except rdma4py.Error as error:
        print("the handler's fence:", error, flush=True)
    ctx.close()


def fail():
    global log  # noqa: PLW0603
    log = Path("log").open("w")  # noqa: SIM115
    log.write("a buffer")
    atexit.register(slow_handler)
    print("buffered output")
    if "thread" in words:
        threading.Thread(target=lambda: time.sleep(1000)).start()
        ThreadPoolExecutor().submit(time.sleep, 1000)
    if "child" in words:
        rdma4py._exit._EXIT_SECONDS = 2
        multiprocessing.get_context("fork").Process(target=time.sleep, args=[60]).start()
    if "hook" in words:
        sys.excepthook = lambda _kind, error, _trace: print("hooked:", error, file=sys.stderr)
    for word in words:
        if word.startswith("exit="):
            sys.exit(int(word[5:]))
    if "refused" in words:
        context.zeros(1, order="K")
    raise ValueError("the first failure")


def work(ctx):
    if "split" in words:
        u = ctx.zeros(1 << 18)
        ctx.put(u, 1 - ctx.pid, u)
        ctx.fence_begin()
        while ctx.pid == 1 and not ctx.fence_test():
            pass
    if ctx.pid == 1:
        if "handler-waits" in words:
            atexit.register(MPI.Finalize)
            atexit.register(wait_in_handler, ctx)
        fail()
    elif "refused" in words:
        ctx.zeros(1)
    elif ctx.pid == 0 and "fence" in words:
        ctx.fence()
    elif ctx.pid == 0 and "mpi4py" in words:
        MPI.COMM_WORLD.Barrier()
    time.sleep(1000)


if "early" in words:
    ranks = [os.environ.get(name) for name in ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK")]
    if "1" in ranks:
        fail()
context = rdma4py.Context()
if "with" in words:
    with context:
        work(context)
elif "finally" in words:
    try:
        work(context)
    finally:
        context.close()
else:
    work(context)
