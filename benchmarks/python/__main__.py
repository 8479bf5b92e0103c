"""Times rdma4py beside NumPy and mpi4py, on two processes."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import product
from typing import NamedTuple

import mpi4py

# By default mpi4py asks for MPI_THREAD_MULTIPLE, whose locks slow MPI down.
# ruff: noqa: E402
mpi4py.rc.thread_level = "single"

import numpy as np
from mpi4py import MPI

import baselines
import rdma4py
from timing import Step, time_in_turns
from work import CALLS, PEER, PID, WORLD, Array, Block, Call, Histogram, Sum, Words, repeated

CAPTION = """\
Median microseconds of rdma4py and of the fastest way with mpi4py, and their ratio; lower is better.
"Calls" is the communication alone, and for a put the call without its fence. "Whole" adds writing
and checking the data, and for a put a thousandth of the fence."""


class Row(NamedTuple):
    ours: Step
    theirs: baselines.Ways
    per_step: int = 1


def put(ctx: rdma4py.Context, stack: ExitStack, at_offset: bool, as_store: bool = False) -> Row:
    work, memory = Words(), ctx.zeros(Words.size, np.int64)

    def to_views(offsets: range) -> Call:
        put, peer = ctx.put, PEER
        pairs = [(word, memory[i : i + 1]) for word, i in zip(work.words, offsets, strict=True)]

        def put_all() -> None:
            for src, dst in pairs:
                put(src, peer, dst)

        return put_all

    def to_offsets(offsets: range) -> Call:
        put_at, peer, pairs = ctx.put_at, PEER, list(zip(work.words, offsets, strict=True))

        def put_all() -> None:
            for src, offset in pairs:
                put_at(src, peer, memory, offset)

        return put_all

    ours = work.step(memory, to_offsets if at_offset else to_views, ctx.fence)
    return Row(ours, (baselines.stores if as_store else baselines.puts)(stack, work), CALLS)


def fence(ctx: rdma4py.Context, stack: ExitStack) -> Row:
    return Row(repeated(ctx.fence), baselines.fences(stack), CALLS)


def barrier(ctx: rdma4py.Context, stack: ExitStack) -> Row:
    return Row(repeated(ctx.fence), baselines.barriers(stack), CALLS)


def allreduce(ctx: rdma4py.Context, stack: ExitStack) -> Row:
    work = Sum()
    queue, fence, term, total = ctx.allreduce, ctx.fence, work.term, work.total

    def reduce() -> None:
        queue(term, "sum", total)
        fence()

    return Row(work.step(reduce), baselines.sums(stack, work), CALLS)


def histogram(ctx: rdma4py.Context, stack: ExitStack, updates: int) -> Row:
    work = Histogram(updates)
    ctx.register_global(work.table)
    stack.callback(work.verify)

    def add(indices: Array) -> None:
        ctx.accumulate_indexed(1, work.table, indices)
        ctx.fence()

    return Row(work.step(add), baselines.histograms(stack, work))


def halo(ctx: rdma4py.Context, stack: ExitStack, cells: int, split: int, stencil: str) -> Row:
    block = Block(cells, split, stencil == "box")
    procs = [2 if axis == split else 1 for axis in range(3)]
    grid = ctx.grid([cells * count for count in procs], procs, periodic=True)
    plan = stack.enter_context(ctx.halo_create(grid, block.array, star=not block.is_box))
    return Row(block.step(partial(plan.exchange, block.array)), baselines.halos(stack, block))


def rows() -> Iterator[tuple[str, Callable[[rdma4py.Context, ExitStack], Row]]]:
    yield "put 8", partial(put, at_offset=False)
    yield "put_at 8", partial(put, at_offset=True)
    yield "put as store", partial(put, at_offset=False, as_store=True)
    yield "empty fence", fence
    yield "fence as barrier", barrier
    yield "allreduce 1 x 8", allreduce
    for power in 16, 22:
        yield f"histogram 2^{power}", partial(histogram, updates=1 << power)
    for stencil, split, cells in product(("star", "box"), (0, 2), (8, 32, 64, 128)):
        name = f"halo {stencil} {'fastest' if split else 'slowest'} {cells}^3"
        yield name, partial(halo, cells=cells, split=split, stencil=stencil)


def micros(time: float) -> str:
    return f"{time:.3g}" if time < 100 else f"{time:.0f}"


def say(name: str, figures: list[str], remark: str = "") -> None:
    if PID == 0:
        print(f"{name:24}", *(f"{f:>8}" for f in figures), f" {remark}".rstrip(), flush=True)


def measure(name: str, row: Row, seconds: float, shows_all: bool) -> None:
    ways = dict(row.theirs)
    if not ways:
        say(name, ["-"] * 6, "this MPI has no windows here")
        return
    ours, *theirs = (
        1e6 / row.per_step * np.array(time_in_turns([row.ours, *ways.values()], seconds))
    )

    def say_against(name: str, times: Array, way: str) -> None:
        columns = zip(ours, times, strict=True)
        say(name, [f for a, b in columns for f in (micros(a), micros(b), f"{a / b:.2f}")], way)

    say_against(name, np.min(theirs, 0), list(ways)[np.argmin(theirs, 0)[0]])
    if shows_all:
        for way, times in zip(ways, theirs, strict=True):
            say_against("", times, way)


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks/python", description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="select rows")
    parser.add_argument("--seconds", type=float, default=1, help="the time of a row (default: 1)")
    parser.add_argument("--all", action="store_true", help="show every way, not just the fastest")
    options = parser.parse_args()
    chosen = [row for row in rows() if any(text in row[0] for text in options.only)]
    if not chosen:
        parser.error(f"no row has {' or '.join(options.only)} in its name")
    if int(mpi4py.__version__.split(".")[0]) < 4:
        parser.error(f"this needs mpi4py 4 or later, not {mpi4py.__version__}")
    if WORLD.size != 2:
        parser.error(f"this needs 2 processes, not {WORLD.size}")

    if PID == 0:
        print(CAPTION)
        print("MPI: {} {}.{}.{};".format(MPI.get_vendor()[0], *MPI.get_vendor()[1]), end=" ")
        print(f"NumPy {np.__version__}")
    say("", ["calls", "mpi4py", "ratio", "whole", "mpi4py", "ratio"], "fastest calls")
    for name, prepare in chosen:
        with rdma4py.Context() as ctx, ExitStack() as stack:
            measure(name, prepare(ctx, stack), options.seconds, options.all)


main()
