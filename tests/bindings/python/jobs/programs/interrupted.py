"""Pid 0 gets SIGINT in each kind of wait, as pid 1 never comes."""

import gc
import os
import signal
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest

import rdma4py

# A job that a script starts in the background has SIGINT ignored, and Python keeps that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def interrupt_soon():
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()


def split_fence(ctx):
    ctx.fence_begin()
    ctx.fence_end()


waits = [
    lambda ctx: ctx.fence(),
    split_fence,
    lambda ctx: ctx.fence_peers([1]),
    lambda ctx: ctx.zeros(1),
    lambda ctx: ctx.register_global(np.zeros(1)),
    lambda ctx: ctx.close(),
]
contexts = [rdma4py.Context() for _ in waits]
views = [ctx.zeros(5000)[::2] for ctx in contexts]
if contexts[0].pid == 1:
    while not Path("interrupted").exists():
        time.sleep(0.01)
    with pytest.raises(rdma4py.Error, match="because of pid 0") as caught:
        contexts[2].fence()
    assert caught.value.status == rdma4py.Status.INTERRUPTED
    Path("told").touch()
    time.sleep(1000)

for wait, view in zip(waits, views, strict=True):
    ctx = contexts.pop(0)
    view[:] = 5
    source = np.ones(view.size)
    kept = weakref.ref(source)
    ctx.put(source, 1, view)
    interrupt_soon()
    with pytest.raises(KeyboardInterrupt):
        wait(ctx)
    with pytest.raises(rdma4py.Error, match="unusable"):
        ctx.fence()
    del ctx, source
    gc.collect()
    # A late peer may still read it.
    assert kept() is not None
    assert (view == 5).all()

Path("interrupted").touch()
while not Path("told").exists():
    time.sleep(0.01)
print("all waits were interrupted")
interrupt_soon()
rdma4py.Context()
