"""Ranks the pages of a random web, with one superstep for each iteration.

    mpiexec -n 4 python pagerank.py [--pages N] [--links N]

Each process owns a range of pages, and the links that leave them. Pid 0 makes the web, deals it
out, and at the end compares the ranks with those of a serial run.

Accumulates land by ascending pid and the global sums are exact, so the ranks have the same bits on
any number of processes.
"""

import argparse
import sys

import numpy as np
from numpy.typing import NDArray

import rdma4py

DAMPING = 0.85  # the chance that a reader follows a link, and does not jump to a random page
TOLERANCE = 1e-12  # of the change in one iteration, summed over all pages
LINK = np.dtype([("source", np.int64), ("target", np.int64)])

Links = NDArray[np.void]
Ranks = NDArray[np.float64]


def random_web(npages: int, nlinks: int) -> Links:
    """Links in order of their source. A few pages are popular, and every fifth links to none."""
    random = np.random.default_rng(1)
    pages = np.arange(npages)
    links = np.empty(nlinks, LINK)
    links["source"] = np.sort(random.choice(pages[pages % 5 != 4], nlinks))
    links["target"] = random.permutation(pages)[(npages * random.random(nlinks) ** 3).astype(int)]
    return links


def pages_of(pid: int, nprocs: int, npages: int) -> range:
    return range(npages * pid // nprocs, npages * (pid + 1) // nprocs)


def deal(ctx: rdma4py.Context, web: Links, npages: int) -> Links:
    """Sends each link to the owner of its source."""
    for pid in range(ctx.nprocs):
        pages = pages_of(pid, ctx.nprocs, npages)
        start, stop = np.searchsorted(web["source"], [pages.start, pages.stop])
        ctx.send(web[start:stop], pid)
    ctx.fence()
    return np.concatenate([web[:0], *(message.data for message in ctx.inbox(LINK))])


def pagerank(ctx: rdma4py.Context, links: Links, npages: int) -> tuple[Ranks, int]:
    """The ranks of this process's pages, and the number of iterations."""
    pages = pages_of(ctx.pid, ctx.nprocs, npages)
    sources, targets = links["source"] - pages.start, links["target"].copy()
    degree = np.bincount(sources, minlength=len(pages))
    share = 1 / degree[sources]

    # The processes' arrays count as one, laid end to end, so a page's number is its index.
    inflow = ctx.zeros(len(pages))
    rank, previous = np.full(len(pages), 1 / npages), np.zeros(len(pages))
    iterations = 0
    while True:
        inflow[:] = 0
        ctx.accumulate_indexed(rank[sources] * share, inflow, targets)
        dangling = ctx.allreduce_exact(rdma4py.ExactSum(rank[degree == 0]))
        change = ctx.allreduce_exact(rdma4py.ExactSum(abs(rank - previous)))
        ctx.fence()  # fills inflow, dangling and change

        if not change > TOLERANCE:
            return rank, iterations
        # A page without links shares its rank among all pages.
        previous, rank = rank, (1 - DAMPING) / npages + DAMPING * (inflow + dangling / npages)
        iterations += 1


def serial_pagerank(web: Links, npages: int) -> Ranks:
    sources, targets = web["source"], web["target"]
    share = DAMPING / np.bincount(sources)[sources]
    rank, previous = np.full(npages, 1 / npages), np.zeros(npages)
    while abs(rank - previous).sum() > TOLERANCE:
        inflow = np.bincount(targets, rank[sources] * share, npages)
        previous, rank = rank, inflow + (1 - inflow.sum()) / npages
    return rank


def main() -> None:
    parser = argparse.ArgumentParser(description="Ranks the pages of a random web.")
    parser.add_argument("--pages", type=int, default=100_000, help="(default: %(default)s)")
    parser.add_argument("--links", type=int, default=1_000_000, help="(default: %(default)s)")
    args = parser.parse_args()
    if args.pages < 1 or args.links < 0:
        parser.error("--pages must be at least 1, and --links at least 0")

    with rdma4py.Context() as ctx:
        web = random_web(args.pages, args.links) if ctx.pid == 0 else np.empty(0, LINK)
        own_ranks, iterations = pagerank(ctx, deal(ctx, web, args.pages), args.pages)
        ctx.send(own_ranks, 0)
        ctx.fence()
        if ctx.pid != 0:
            return
        rank = np.concatenate([message.data for message in ctx.inbox(float)])

    print(f"{args.pages} pages, {args.links} links, {iterations} iterations")
    for page in np.argsort(-rank, kind="stable")[:5]:
        print(f"page {page:<8} has rank {rank[page]}")
    error = abs(rank - serial_pagerank(web, args.pages)).sum()
    if not error < 100 * TOLERANCE:
        sys.exit(f"WRONG: the ranks differ from the serial run's by {error:.1e}")
    print(f"correct with nprocs = {ctx.nprocs}: the serial run differs by {error:.1e}")


if __name__ == "__main__":
    main()
