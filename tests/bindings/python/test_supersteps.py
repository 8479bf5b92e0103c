"""Random supersteps on random views, against a NumPy model of the four rules.

All processes draw the same program, and each plays all of it on models of everybody's memory. The
numbers are integers, so that a sum in another order would not hide behind rounding.
"""

import math
import random
from typing import Any, NamedTuple

import numpy as np
import pytest

from samples import UFUNCS, check_same, sample


class View(NamedTuple):
    """A recipe for a view, which applies to the real arrays and to the models."""

    array: int
    key: tuple
    axes: list
    new_axes: list
    broadcast: Any = None

    def of(self, arrays):
        view = arrays[self.array][(*self.key, ...)].transpose(self.axes)
        view = np.expand_dims(view, self.new_axes)
        return view if self.broadcast is None else np.broadcast_to(view, self.broadcast)


class Call(NamedTuple):
    kind: str
    pid: int
    peer: int
    op: str
    src: View
    dst: View
    out: Any = None


def random_slice(rng, count, extent):
    step = rng.choice([1, 1, rng.randint(1, max(1, (extent - 1) // max(1, count - 1)))])
    length = (count - 1) * step + 1 if count else 0
    start = rng.randint(0, extent - length)
    if count and rng.random() < 0.25:
        return slice(start + length - 1, start - 1 if start else None, -step)
    return slice(start, start + length, step)


def random_view(rng, arrays, shape, may_repeat=False):
    """A view with `shape` of one of the cubes."""
    array = rng.randrange(len(arrays))
    extent = len(arrays[array])
    repeats = may_repeat and rng.random() < 0.2
    counts = [1 if repeats and rng.random() < 0.5 else count for count in shape]
    new_axes = [d for d, count in enumerate(counts) if count == 1 and rng.random() < 0.5]
    counts = [count for d, count in enumerate(counts) if d not in new_axes]
    axes = rng.sample(range(3), len(counts))
    if rng.random() < 0.5:
        axes.sort()
    key = [rng.randrange(extent) for _ in range(3)]
    for axis, count in zip(axes, counts, strict=True):
        key[axis] = random_slice(rng, count, extent)
    order = [sorted(axes).index(axis) for axis in axes]
    return View(array, tuple(key), order, new_axes, shape if repeats else None)


def random_call(rng, arrays, nprocs):
    extent = len(arrays[0])
    kind = rng.choice(["put", "put_copy", "accumulate", "get", "get", "fetch_op", "compare_swap"])
    counts = [0, 1, 1, 2, 3, extent // 2, extent - 1, extent, extent, extent]
    is_atomic = kind in ("fetch_op", "compare_swap")
    shape = () if is_atomic else tuple(rng.choices(counts, k=rng.choice([0, 1, 2, 2, 3, 3])))
    src, dst = random_view(rng, arrays, shape, may_repeat=True), random_view(rng, arrays, shape)
    out = random_view(rng, arrays, ()) if is_atomic else None
    op = rng.choice([*UFUNCS]) if kind in ("accumulate", "fetch_op") else "copy"
    return Call(kind, rng.randrange(nprocs), rng.randrange(nprocs), op, src, dst, out)


def queue(ctx, call, arrays):
    src, dst = call.src.of(arrays), call.dst.of(arrays)
    if call.kind == "get":
        ctx.get(call.peer, src, dst)
    elif call.kind == "accumulate":
        ctx.accumulate(src, call.peer, dst, call.op)
    elif call.kind == "fetch_op":
        ctx.fetch_op(src, call.peer, dst, call.op, out=call.out.of(arrays))
    elif call.kind == "compare_swap":
        ctx.compare_swap(dst, src, call.peer, dst, out=call.out.of(arrays))
    else:
        getattr(ctx, call.kind)(src, call.peer, dst)


def play(calls, models):
    before = [[array.copy() for array in arrays] for arrays in models]
    for call in calls:
        if call.kind == "get":
            call.dst.of(models[call.pid])[...] = call.src.of(before[call.peer])
    results = []
    for call in sorted((call for call in calls if call.kind != "get"), key=lambda call: call.pid):
        src, dst = call.src.of(before[call.pid]), call.dst.of(models[call.peer])
        if call.out:
            results.append((call.out.of(models[call.pid]), dst.copy()))
        if call.op != "copy":
            UFUNCS[call.op](dst, src, out=dst)
        elif call.kind != "compare_swap" or dst == call.dst.of(before[call.pid]):
            dst[...] = src
    for out, old in results:
        out[...] = old


def split_fence(ctx):
    ctx.fence_begin()
    ctx.fence_end()


def split_peer_fence(ctx):
    ctx.fence_peers_begin(range(ctx.nprocs))
    ctx.fence_end()


FENCES = [
    lambda ctx: ctx.fence(),
    lambda ctx: ctx.fence_peers(range(ctx.nprocs)),
    split_fence,
    split_peer_fence,
]


@pytest.mark.parametrize(
    ("extent", "dtype", "steps"), [(3, "i8", 16), (7, "u1", 16), (12, "i4", 16), (32, "i8", 8)]
)
def test_random_supersteps(ctx, extent, dtype, steps):
    rng, shape = random.Random(extent), (extent,) * 3
    unaligned = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 1, "u1")[1:].view(dtype)
    registered = [unaligned.reshape(shape), np.zeros(shape, dtype, order="F")]
    for array in registered:
        ctx.register_global(array)
    arrays = [ctx.zeros(shape, dtype), ctx.zeros(shape, dtype, order="F"), *registered]
    start = sample(extent, (ctx.nprocs, len(arrays), *shape), dtype)
    for step in range(steps):
        models = start.copy()
        for array, model in zip(arrays, models[ctx.pid], strict=True):
            array[...] = model
        calls = [random_call(rng, arrays, ctx.nprocs) for _ in range(24)]
        for call in calls:
            if call.pid == ctx.pid:
                queue(ctx, call, arrays)
        check_same(np.array(arrays), start[ctx.pid], "memory has changed before the fence")
        FENCES[step % len(FENCES)](ctx)
        play(calls, models)
        check_same(np.array(arrays), models[ctx.pid], f"step {step}")
    for array in registered:
        ctx.deregister(array)


@pytest.mark.parametrize("size", [8, 100_000])
def test_an_array_may_be_its_own_source(ctx, left, right, size):
    u = ctx.zeros(size)
    u[...] = sample(ctx.pid, size)
    ctx.put(u[:-1], right, u[1:])
    ctx.get(right, u[::-1], u)
    total = ctx.allreduce(u[:2], out=u[2:4])
    ctx.fence()
    expected = np.concatenate([sample(right, size)[-1:], sample(left, size)[:-1]])
    expected[2:4] = sum(sample(pid, size)[:2] for pid in range(ctx.nprocs))
    check_same(u, expected)
    check_same(total, expected[2:4])
