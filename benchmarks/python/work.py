"""The data of each row. Every way works on the same data, and its results are checked here."""

from collections.abc import Callable
from functools import partial
from itertools import count
from time import perf_counter
from typing import Any, TypeAlias

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from timing import Step

Array: TypeAlias = NDArray[Any]
Call: TypeAlias = Callable[[], object]

WORLD = MPI.COMM_WORLD
PID = WORLD.rank
PEER = 1 - PID
CALLS = 1000  # in a step, where one is too short to time
LINE = 8  # the words of a cache line

serials = count(1)


def require(is_right: object) -> None:
    if not is_right:
        raise RuntimeError("wrong data arrived")


def repeated(call: Call) -> Step:
    def step() -> float:
        start = perf_counter()
        for _ in range(CALLS):
            call()
        return perf_counter() - start

    return step


class Words:
    """Each process puts CALLS words, a call each, to every second word of the peer's array."""

    size = 4 * CALLS

    def __init__(self) -> None:
        self.source = np.zeros(CALLS, np.int64)
        self.words = [self.source[i : i + 1] for i in range(CALLS)]
        self.numbers = 2 * np.arange(CALLS)

    def step(self, memory: Array, puts: Callable[[range], Call], fence: Call) -> Step:
        """`puts` prepares the calls that put the words to these offsets of the peer's `memory`.

        Steps use its two halves in turn, so that MPI needs only one fence a step.
        """
        halves = [range(first, first + 2 * CALLS, 2) for first in (0, 2 * CALLS)]
        turns = [(puts(half), memory[half.start : half.stop : 2]) for half in halves]

        def step() -> float:
            serial = next(serials)
            put, arrived = turns[serial % 2]
            np.add(self.numbers, serial * self.size + PID, self.source)
            start = perf_counter()
            put()
            seconds = perf_counter() - start
            fence()
            require((arrived == self.source + (PEER - PID)).all())
            return seconds

        return step


class Sum:
    """The sum of one double from each process, CALLS times."""

    def __init__(self) -> None:
        self.term, self.total = np.zeros(1), np.zeros(1)

    def step(self, reduce: Call) -> Step:
        term, total = self.term.data, self.total.data

        def step() -> float:
            first, start = next(serials) * CALLS, perf_counter()
            for number in range(first, first + CALLS):
                term[0] = number + PID
                reduce()
                if total[0] != 2 * number + 1:
                    require(False)
            return perf_counter() - start

        return step


class Histogram:
    """Each process adds 1 to random words of a table, of which each holds 8 MiB."""

    share = 1 << 20

    def __init__(self, updates: int) -> None:
        self.updates = updates
        self.whole = np.zeros(2 * self.share, np.int64)  # a way may use the peer's half as it likes
        self.table = self.whole.reshape(2, -1)[PID]
        shape = (max(2, self.share // updates), updates)
        self.lists = list(np.random.default_rng(PID).integers(0, self.whole.size, shape))
        self.uses = [0] * len(self.lists)

    def step(self, add: Callable[[Array], object]) -> Step:
        """`add` gets other indices than in its last call, and may keep nothing that it learns."""

        def step() -> float:
            turn = next(serials) % len(self.lists)
            self.uses[turn] += 1
            start = perf_counter()
            add(self.lists[turn])
            return perf_counter() - start

        step()
        self.verify()
        return step

    def verify(self) -> None:
        """Checks every addition since the last call, and clears the table."""
        counts = np.zeros_like(self.whole)
        for indices, uses in zip(self.lists, self.uses, strict=True):
            if uses:
                counts += uses * np.bincount(indices, minlength=counts.size)
        WORLD.Allreduce(MPI.IN_PLACE, counts)
        require((self.table == counts.reshape(2, -1)[PID]).all())
        self.table[:] = 0
        self.uses = [0] * len(self.lists)


class Block:
    """One process's cube of a periodic grid of doubles, with one layer of ghosts.

    The grid is split along one axis. Along the others, a process is its own neighbour.
    """

    def __init__(self, cells: int, split: int, is_box: bool, array: Array | None = None) -> None:
        self.cells, self.split, self.is_box = cells, split, is_box
        self.array: Array = np.zeros((cells + 2,) * 3) if array is None else array
        self.flat = self.array.reshape(-1)

        # These list the ghosts: where each is, the cell that it mirrors, and whose cell that is.
        at: tuple[Array, ...] = np.indices(self.array.shape, sparse=True)
        outside = [(a == 0) | (a > cells) for a in at]
        depth = sum(o.astype(np.int8) for o in outside)
        self.ghosts = np.flatnonzero(depth if is_box else np.equal(depth, 1))
        places = np.unravel_index(self.ghosts, self.array.shape)
        self.mirrored = np.ravel_multi_index(
            [(p - 1) % cells + 1 for p in places], self.array.shape
        )
        self.is_remote = (places[split] == 0) | (places[split] > cells)

        sent = np.unique(self.mirrored)
        self.stamp_all = self.stamper(sent)
        self.stamp = self.stamper(sent[np.unique(sent // LINE, return_index=True)[1]])

    def stamper(self, cells: Array) -> Callable[[Call], float]:
        """A step that writes these cells, exchanges, and checks the ghosts that mirror them."""
        flat, seen = self.flat, np.isin(self.mirrored, cells)
        ghosts = self.ghosts[seen]
        values = 2.0 * cells + PID
        wanted = 2.0 * self.mirrored[seen] + np.where(self.is_remote[seen], PEER, PID)

        def step(exchange: Call) -> float:
            stamp = 2.0 * flat.size * next(serials)
            flat[cells] = values + stamp
            start = perf_counter()
            exchange()
            seconds = perf_counter() - start
            require(flat[ghosts].tobytes() == (wanted + stamp).tobytes())
            return seconds

        return step

    def step(self, exchange: Call) -> Step:
        """The first exchange writes every cell that is sent, the others one in each cache line."""
        self.stamp_all(exchange)
        return partial(self.stamp, exchange)
