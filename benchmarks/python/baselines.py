"""Each row's work in NumPy and mpi4py, in every way that may be the fastest.

All that can be prepared is prepared before the clock starts. There are exactly two processes.
What must be freed after the row goes on `stack`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import cycle
from math import prod
from os import sched_yield
from typing import Any, TypeAlias

import numpy as np
from mpi4py import MPI
from numpy.typing import DTypeLike

from timing import Step
from work import LINE, PEER, PID, WORLD, Array, Block, Call, Histogram, Sum, Words, repeated

Ways: TypeAlias = Iterator[tuple[str, Step]]
Add: TypeAlias = Callable[[Array], None]
Copies: TypeAlias = list[tuple[Array, Array]]

# Starts a transfer, and completes it.
Link: TypeAlias = tuple[Call, Call]

# Open MPI sends messages up to these sizes without a handshake, on a node and over TCP.
EAGER_ON_NODE, EAGER_ON_TCP = 4000, 64000

CHUNK = 1 << 16  # indices, which stay in a near cache
ROWS = 4608  # whose ends stay there too
SPINS = range(1000)  # before a process yields its core, which the peer may need


def is_one_node() -> bool:
    node = WORLD.Split_type(MPI.COMM_TYPE_SHARED)
    size = node.size
    node.Free()
    return size == WORLD.size


def message(array: Array) -> Any:
    """mpi4py reads this form faster than an array."""
    return MPI.buffer(array), array.size, MPI.Datatype.fromcode(array.dtype.char)


def shared(
    stack: ExitStack, shape: Sequence[int], dtype: DTypeLike
) -> tuple[Array, Array, MPI.Win]:
    """The caller's array of zeros and the peer's, and the shared window that holds them."""
    size, hints = prod(shape) * np.dtype(dtype).itemsize, MPI.Info.Create()
    hints["alloc_shared_noncontig"] = "true"
    window = MPI.Win.Allocate_shared(size, 1, hints, WORLD)
    hints.Free()
    stack.callback(window.Free)
    stack.callback(window.Fence, MPI.MODE_NOSUCCEED)
    mine, theirs = (
        np.asarray(window.Shared_query(pid)[0])[:size].view(dtype).reshape(shape)
        for pid in (PID, PEER)
    )
    mine.fill(0)
    window.Fence()
    return mine, theirs, window


def polled(stack: ExitStack) -> tuple[Any, Any, Call]:
    """A shared line of doubles for each process, and a memory barrier."""
    mine, theirs, window = shared(stack, [LINE], float)
    window.Fence(MPI.MODE_NOSUCCEED)
    window.Lock_all(MPI.MODE_NOCHECK)
    stack.callback(window.Unlock_all)
    return mine.data, theirs.data, window.Sync


def await_serial(line: Any, serial: float) -> None:
    while True:
        for _ in SPINS:
            if line[0] >= serial:
                return
        sched_yield()


def counters(stack: ExitStack) -> Call:
    """A barrier that also publishes what each process has stored before it."""
    mine, theirs, sync = polled(stack)
    serial = 0.0

    def meet() -> None:
        nonlocal serial
        sync()
        mine[0] = serial = serial + 1.0
        if theirs[0] < serial:
            await_serial(theirs, serial)
        sync()

    return meet


def windows(stack: ExitStack, words: int) -> Iterator[tuple[str, MPI.Win]]:
    """Each kind of window that this MPI grants here, inside an epoch."""
    hints = MPI.Info.Create({"no_locks": "true", "same_size": "true", "same_disp_unit": "true"})
    stack.callback(hints.Free)
    kinds: dict[str, Callable[[], MPI.Win]] = {
        "Create": lambda: MPI.Win.Create(np.zeros(words), 8, hints, WORLD),
        "Allocate": lambda: MPI.Win.Allocate(8 * words, 8, hints, WORLD),
    }
    if is_one_node():
        kinds["Allocate_shared"] = lambda: MPI.Win.Allocate_shared(8 * words, 8, hints, WORLD)
    for name, make in kinds.items():
        with suppress(MPI.Exception):
            window = make()
            stack.callback(window.Free)
            stack.callback(window.Fence, MPI.MODE_NOSUCCEED)
            window.Fence()
            yield name, window


def puts(stack: ExitStack, work: Words) -> Ways:
    def prepare(window: MPI.Win, offsets: range) -> Call:
        put, peer = window.Put, PEER
        pairs = list(zip(map(message, work.words), offsets, strict=True))

        def put_all() -> None:
            for origin, offset in pairs:
                put(origin, peer, offset)

        return put_all

    for name, window in windows(stack, work.size):
        memory = np.asarray(window.tomemory()).view(np.int64)
        fence = partial(window.Fence, MPI.MODE_NOSTORE)
        yield name, work.step(memory, partial(prepare, window), fence)


def stores(stack: ExitStack, work: Words) -> Ways:
    """On one node, a put needs no call of MPI."""
    if not is_one_node():
        return
    memory, remote, window = shared(stack, [work.size], np.int64)

    def prepare(offsets: range) -> Call:
        target = remote.view(float).data  # Python makes a float faster than a long integer
        pairs = list(zip((word.view(float).data for word in work.words), offsets, strict=True))

        def store_all() -> None:
            for word, offset in pairs:
                target[offset] = word[0]

        return store_all

    yield "shared window", work.step(memory, prepare, window.Fence)


def fences(stack: ExitStack) -> Ways:
    """NOSTORE gains nothing, and the other assertions promise that nobody puts."""
    for name, window in windows(stack, 1):
        yield name, repeated(window.Fence)


def barriers(stack: ExitStack) -> Ways:
    yield "Barrier", repeated(WORLD.Barrier)
    if is_one_node():
        yield "shared counters", repeated(counters(stack))


def shared_sum(stack: ExitStack, work: Sum) -> Call:
    """A term shares a cache line with its serial. Two words in turn need only one wait."""
    mine, theirs, sync = polled(stack)
    term, total, serial, turn = work.term.data, work.total.data, 0.0, 1

    def reduce() -> None:
        nonlocal serial, turn
        turn = 3 - turn
        mine[turn] = number = term[0]
        sync()
        mine[0] = serial = serial + 1.0
        if theirs[0] < serial:
            await_serial(theirs, serial)
        sync()
        total[0] = number + theirs[turn]

    return reduce


def sums(stack: ExitStack, work: Sum) -> Ways:
    term, total, theirs = message(work.term), message(work.total), np.zeros(1)
    mine, other, result = work.term.data, theirs.data, work.total.data
    start, wait = persistent(stack, [message(work.term)], [message(theirs)])

    def by_messages() -> None:
        start()
        wait()
        result[0] = mine[0] + other[0]

    yield "Allreduce", work.step(partial(WORLD.Allreduce, term, total))
    yield "persistent messages", work.step(by_messages)
    if is_one_node():
        yield "shared window", work.step(shared_sum(stack, work))
    with suppress(NotImplementedError):  # it came with MPI 4
        request = WORLD.Allreduce_init(term, total)
        stack.callback(request.Free)
        begin, end = request.Start, request.Wait

        def by_request() -> None:
            begin()
            end()

        yield "Allreduce_init", work.step(by_request)


def add_at(table: Array, indices: Array) -> None:
    np.add.at(table, indices, table.dtype.type(1))


def swap(mine: Array, room: Array) -> Array:
    """Trades a list for the peer's, in one message each way."""
    status = MPI.Status()
    WORLD.Sendrecv(mine, PEER, 0, room, PEER, 0, status)
    return room[: status.Get_count() // room.itemsize]


def partition(work: Histogram, indices: Array, numbers: Array) -> tuple[Array, Array]:
    """Each pid's indices. NumPy 2 partitions 4-byte numbers with vector instructions."""
    numbers[...] = indices
    cut = int(np.count_nonzero(numbers < work.share))
    numbers.partition(min(cut, numbers.size - 1))
    return numbers[:cut], numbers[cut:]


def buckets(stack: ExitStack, work: Histogram, is_shared: bool) -> Add:
    """Splits a chunk of the indices at a time by owner. One call then adds both lists."""
    numbers, room = np.zeros((2, CHUNK), np.int32)
    both = np.zeros(2 * CHUNK, np.intp)

    def by_message(part: Array) -> tuple[Array, Array]:
        lists = partition(work, part, numbers)
        return lists[PID], swap(lists[PEER], room)

    def by_window(part: Array) -> tuple[Array, Array]:
        """A buffer ends with the length of its first list."""
        mine, theirs = next(turns)
        lists = partition(work, part, mine[:-1])
        mine[-1] = lists[0].size
        window.Fence()
        return lists[PID], theirs[theirs[-1] : -1] if PID else theirs[: theirs[-1]]

    if is_shared:
        own, other, window = shared(stack, [2, CHUNK + 1], np.int32)
        turns = cycle(zip(own, other, strict=True))
    trade = by_window if is_shared else by_message

    def run(indices: Array) -> None:
        for part in indices.reshape(-1, CHUNK):
            kept, arrived = lists = trade(part)
            add_at(work.whole, np.concatenate(lists, out=both[: kept.size + arrived.size]))

    return run


def masks(work: Histogram) -> Add:
    """For NumPy before 1.25, whose add.at and partition are slow."""
    room = np.zeros(work.updates, np.int32)

    def run(indices: Array) -> None:
        offsets = indices.astype(np.int32)
        is_own = offsets >= work.share if PID else offsets < work.share
        offsets &= work.share - 1
        lists = swap(offsets.compress(~is_own), room), offsets.compress(is_own)
        work.table += np.bincount(np.concatenate(lists, dtype=np.intp), minlength=work.share)

    return run


def dense(stack: ExitStack, work: Histogram, is_shared: bool) -> Add:
    """Counts in bytes, which fit the cache.

    A byte that overflows, at any stage, makes the sum of all too small. The call that checks this
    also keeps each process from clearing counts that its peer still reads.
    """
    if is_shared:
        counts, other, window = shared(stack, [2, work.share], np.uint8)
        room, trade = other[PID], window.Fence
    else:
        counts, room = np.zeros((2, work.share), np.uint8), np.zeros(work.share, np.uint8)
        trade = partial(WORLD.Sendrecv, counts[PEER], PEER, 0, room, PEER)
    flat, own = counts.reshape(-1), counts[PID]

    def run(indices: Array) -> None:
        flat.fill(0)
        for part in indices.reshape(-1, CHUNK):  # add.at reads its indices twice
            add_at(flat, part)
        trade()
        np.add(own, room, own)
        counted = int(own.reshape(16, -1).sum(0, np.uint8).sum(dtype=np.uint32))
        if WORLD.allreduce(counted - indices.size):
            raise OverflowError("a count has overflowed; a program would now take another way")
        work.table += own

    return run


def histograms(stack: ExitStack, work: Histogram) -> Ways:
    for is_shared in (False, True)[: 1 + is_one_node()]:
        link = "shared window" if is_shared else "Sendrecv"
        yield f"partition, {link}", work.step(buckets(stack, work, is_shared))
        yield f"counts, {link}", work.step(dense(stack, work, is_shared))
    yield "masks, bincount", work.step(masks(work))


def persistent(stack: ExitStack, sent: Sequence[Any], received: Sequence[Any]) -> Link:
    requests = [WORLD.Recv_init(buffer, PEER, tag) for tag, buffer in enumerate(received)]
    requests += [WORLD.Send_init(buffer, PEER, tag) for tag, buffer in enumerate(sent)]
    for request in requests:
        stack.callback(request.Free)
    return partial(MPI.Prequest.Startall, requests), partial(MPI.Request.Waitall, requests)


def in_pieces(
    stack: ExitStack, sent: Sequence[Array], received: Sequence[Array], size: int
) -> Link:
    """Persistent messages of at most `size` bytes, for contiguous arrays."""

    def cut(arrays: Sequence[Array]) -> list[Array]:
        return [p for a in arrays for p in np.array_split(a.reshape(-1), -(-a.nbytes // size))]

    return persistent(stack, cut(sent), cut(received))


def layers(array: Array, axis: int) -> Copies:
    """The two layers of ghosts along `axis`, each with the layer that it mirrors.

    Each has one dimension, or NumPy would copy it twice, for fear that the two overlap. So along
    axis 1 an item is a row. Copies in the order of the axes 2, 1, 0 fill the edges too, which
    costs a star less than leaving them out.
    """
    n = len(array) - 2
    views = [
        array.reshape(n + 2, -1),
        array[1:-1].view(f"V{array.strides[1]}")[..., 0].T,
        array[1:-1].reshape(-1, n + 2).T,
    ][axis]
    return [(views[0], views[n]), (views[n + 1], views[1])]


def interleaved(copies: Copies, axis: int) -> Copies:
    """Both ends of the rows share cache lines, so they take turns while those are near."""
    parts = -(-copies[0][0].size // ROWS) if axis == 2 else 1
    cut = [zip(*(np.array_split(side, parts) for side in copy), strict=True) for copy in copies]
    return [copy for turn in zip(*cut, strict=True) for copy in turn]


def copier(before: Copies, link: Link, after: Copies) -> Call:
    """A contiguous copy takes less time between memoryviews."""

    def prepare(copies: Copies) -> list[tuple[Any, Any, Any]]:
        return [
            (dst.data, slice(None), src.data)
            if dst.strides == src.strides == (8,)
            else (dst, ..., src)
            for dst, src in copies
        ]

    first, (start, wait), second = prepare(before), link, prepare(after)

    def exchange() -> None:
        for dst, every, src in first:
            dst[every] = src
        start()
        wait()
        for dst, every, src in second:
            dst[every] = src

    return exchange


def around(block: Block, pack: Copies, link: Link, unpack: Copies) -> Call:
    """Adds the copies along the axes that are not split."""

    def wraps(axes: range) -> Copies:
        return [copy for axis in axes for copy in interleaved(layers(block.array, axis), axis)]

    before, after = wraps(range(2, block.split, -1)), wraps(range(block.split - 1, -1, -1))
    return copier(before + pack, link, unpack + after)


def packed(block: Block, sent: Array, link: Link, received: Array) -> Call:
    ghosts, cells = zip(*layers(block.array, block.split), strict=True)
    pack, unpack = list(zip(sent, cells, strict=True)), list(zip(ghosts, received, strict=True))
    return around(block, interleaved(pack, block.split), link, interleaved(unpack, block.split))


def through_shared_buffers(stack: ExitStack, block: Block, size: int) -> Call:
    """Unpacks straight from the peer's buffer. Two buffers in turn need only one barrier."""
    mine, theirs, _ = shared(stack, [2, 2, size], float)
    link = (counters(stack), tuple)
    turns = cycle([packed(block, mine[turn], link, theirs[turn]) for turn in range(2)])

    def exchange() -> None:
        next(turns)()

    return exchange


def in_shared_window(stack: ExitStack, model: Block) -> Step:
    """With the arrays themselves in a shared window, a face takes one copy and two barriers."""
    mine, theirs, _ = shared(stack, model.array.shape, float)
    block, meet = Block(model.cells, model.split, model.is_box, mine), counters(stack)
    pairs = zip(layers(mine, block.split), layers(theirs, block.split), strict=True)
    copies = interleaved([(ghosts, cells) for (ghosts, _), (_, cells) in pairs], block.split)
    pull = around(block, [], (meet, tuple), copies)

    def exchange() -> None:
        pull()
        meet()

    return block.step(exchange)


def indexed(stack: ExitStack, block: Block) -> Call:
    """Lists of indices take the fewest calls of NumPy, and visit each row of the array once."""
    flat, remote = block.flat, block.is_remote
    far_cells, far_ghosts = block.mirrored[remote], block.ghosts[remote]
    near_cells, near_ghosts = block.mirrored[~remote], block.ghosts[~remote]
    sent, received = np.zeros((2, far_cells.size))
    local, take = np.zeros(near_cells.size), flat.take
    start, wait = persistent(stack, [sent], [received])

    def exchange() -> None:
        take(far_cells, None, sent, "wrap")
        start()
        flat[near_ghosts] = take(near_cells, None, local, "wrap")
        wait()
        flat[far_ghosts] = received

    return exchange


def halos(stack: ExitStack, block: Block) -> Ways:
    one_node = is_one_node()
    ghosts, cells = zip(*layers(block.array, block.split), strict=True)
    eager = EAGER_ON_NODE if one_node else EAGER_ON_TCP
    ways = {}
    for name, size in ("", block.array.nbytes), (", in pieces", eager):
        sent, received = np.zeros((2, 2, cells[0].size))
        link = in_pieces(stack, [sent], [received], size)
        ways[f"packed{name}"] = packed(block, sent, link, received)
        if block.split == 0:
            ways[f"planes{name}"] = around(block, [], in_pieces(stack, cells, ghosts, size), [])
    ways["indices"] = indexed(stack, block)
    if one_node:
        ways["shared buffers"] = through_shared_buffers(stack, block, cells[0].size)
        yield "shared arrays", in_shared_window(stack, block)
    for name, exchange in ways.items():
        yield name, block.step(exchange)
