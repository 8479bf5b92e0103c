"""Each row's work in NumPy and mpi4py, in every way that may be the fastest.

All that can be prepared is prepared before the clock starts. There are exactly two processes.
What must be freed after the row goes on `stack`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from mpi4py import MPI

from timing import Step
from work import PEER, PID, WORLD, Array, Block, Call, Histogram, Sum, Words, repeated

Ways: TypeAlias = Iterator[tuple[str, Step]]
Add: TypeAlias = Callable[[Array], None]
View: TypeAlias = tuple[slice, ...]
Copies: TypeAlias = list[tuple[Array, Array]]

# Starts a transfer, and completes it.
Link: TypeAlias = tuple[Call, Call]

# Open MPI sends messages up to these sizes without a handshake, on a node and over TCP.
EAGER_ON_NODE, EAGER_ON_TCP = 4000, 64000


def is_one_node() -> bool:
    node = WORLD.Split_type(MPI.COMM_TYPE_SHARED)
    size = node.size
    node.Free()
    return size == WORLD.size


def message(array: Array) -> Any:
    """mpi4py reads this form faster than an array."""
    return MPI.buffer(array), array.size, MPI.Datatype.fromcode(array.dtype.char)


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


def fences(stack: ExitStack) -> Ways:
    """The other assertions promise that nobody puts, which a superstep cannot know."""
    for name, window in windows(stack, 1):
        yield name, repeated(window.Fence)
        yield f"{name}, NOSTORE", repeated(partial(window.Fence, MPI.MODE_NOSTORE))


def barriers() -> Ways:
    yield "Barrier", repeated(WORLD.Barrier)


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


def add_counts(table: Array, indices: Array) -> None:
    table += np.bincount(indices, minlength=table.size)


def swap(mine: Array, room: Array) -> Array:
    """Trades a list for the peer's, in one message each way."""
    status = MPI.Status()
    WORLD.Sendrecv(mine, PEER, 0, room, PEER, 0, status)
    return room[: status.Get_count() // room.itemsize]


def swap_by_collectives(mine: Array, room: Array) -> Array:
    sent, received = np.zeros((2, 2), np.intc)
    sent[PEER] = mine.size
    WORLD.Alltoall(sent, received)
    WORLD.Alltoallv((mine, (sent, (0, 0))), (room, (received, (0, 0))))
    return room[: received[PEER]]


def buckets(
    work: Histogram,
    trade: Callable[[Array, Array], Array],
    add: Callable[[Array, Array], None],
    chunk: int,
) -> Add:
    """Splits `chunk` indices at a time by owner, as offsets of 4 bytes."""
    offsets, bucket, room = np.zeros((3, chunk), np.int32)
    is_theirs, both = np.zeros(chunk, bool), np.zeros(2 * chunk, np.intp)

    def run(indices: Array) -> None:
        for part in indices.reshape(-1, chunk):
            np.copyto(offsets, part, "unsafe")
            (np.less if PID else np.greater_equal)(offsets, work.share, is_theirs)
            np.bitwise_and(offsets, work.share - 1, offsets)
            theirs = is_theirs.nonzero()[0]
            arrived = trade(offsets.take(theirs, None, bucket[: theirs.size], "wrap"), room)
            mine = np.logical_not(is_theirs, is_theirs).nonzero()[0]
            own = offsets.take(mine, None, bucket[: mine.size], "wrap")
            add(work.table, np.concatenate((arrived, own), out=both[: arrived.size + own.size]))

    return run


def ordered(work: Histogram, is_sorted: bool, chunk: int) -> Add:
    """NumPy partitions and sorts 4-byte numbers with vector instructions."""
    numbers, room = np.zeros((2, chunk), np.int32)

    def run(indices: Array) -> None:
        for part in indices.reshape(-1, chunk):
            np.copyto(numbers, part, "unsafe")
            cut = int(np.count_nonzero(numbers < work.share))
            if is_sorted:
                numbers.sort()
            else:
                numbers.partition(min(cut, chunk - 1))
            halves = numbers[:cut], numbers[cut:]
            add_at(work.whole, swap(halves[PEER], room))
            add_at(work.whole, halves[PID])

    return run


def unsorted(work: Histogram, chunk: int) -> Add:
    """Both processes apply both lists, to a table of the whole size."""
    numbers, room = np.zeros((2, chunk), np.int32)

    def run(indices: Array) -> None:
        for part in indices.reshape(-1, chunk):
            np.copyto(numbers, part, "unsafe")
            add_at(work.whole, swap(numbers, room))
            add_at(work.whole, part)

    return run


def dense(work: Histogram) -> Add:
    room = np.zeros_like(work.table)

    def run(indices: Array) -> None:
        WORLD.Reduce_scatter_block(np.bincount(indices, minlength=work.whole.size), room)
        work.table += room

    return run


def dense_narrow(work: Histogram, dtype: type[np.integer[Any]]) -> Add:
    """Counts in small integers, which fit the cache. Their sum tells if one has overflowed."""
    counts, room = np.zeros((2, work.share), dtype), np.zeros(work.share, dtype)
    may_overflow = work.updates > np.iinfo(dtype).max

    def run(indices: Array) -> None:
        counts.fill(0)
        add_at(counts.reshape(-1), indices)
        if may_overflow and counts.sum(dtype=np.uint32) != indices.size:
            raise OverflowError("a count has overflowed; a program would now take another way")
        WORLD.Sendrecv(counts[PEER], PEER, 0, room, PEER)
        work.table += np.add(counts[PID], room, dtype=np.uint32)

    return run


def histograms(work: Histogram) -> Ways:
    every = work.updates
    ways = {
        "buckets, Alltoallv, add.at": buckets(work, swap_by_collectives, add_at, every),
        "buckets, Alltoallv, bincount": buckets(work, swap_by_collectives, add_counts, every),
        "bincount, Reduce_scatter": dense(work),
        "dense uint32": dense_narrow(work, np.uint32),
        "dense uint8": dense_narrow(work, np.uint8),
        "sort": ordered(work, True, every),
        "buckets, Sendrecv": buckets(work, swap, add_at, 1 << 16),
        "partition": ordered(work, False, 1 << 16),
        "unsorted": unsorted(work, 1 << 16),
    }
    for name, add in ways.items():
        yield name, work.step(add)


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


def neighbours(stack: ExitStack, ranks: list[int]) -> MPI.Distgraphcomm:
    graph = WORLD.Create_dist_graph_adjacent(ranks, ranks)
    stack.callback(graph.Free)
    return graph


def datatype(stack: ExitStack, block: Block, views: Sequence[View]) -> MPI.Datatype:
    """One type for all these subarrays."""
    shape, parts = block.array.shape, []
    for view in views:
        starts = [axis.indices(shape[0])[0] for axis in view]
        parts.append(MPI.DOUBLE.Create_subarray(shape, block.array[view].shape, starts))
    whole = MPI.Datatype.Create_struct([1] * len(parts), [0] * len(parts), parts).Commit()
    for part in parts:
        part.Free()
    stack.callback(whole.Free)
    return whole


def layers(block: Block, axis: int, whole: Sequence[int]) -> list[tuple[View, View]]:
    """The two layers of ghosts along `axis`, each with the layer that it mirrors.

    They reach over the ghosts of the axes in `whole`.
    """
    n = block.cells

    def layer(index: int) -> View:
        across = [slice(None) if a in whole else slice(1, -1) for a in range(3)]
        return (*across[:axis], slice(index, index + 1), *across[axis + 1 :])

    return [(layer(0), layer(n)), (layer(n + 1), layer(1))]


def wraps(block: Block) -> Copies:
    """The copies along the axes that are not split. A box gets its edges one axis after another."""
    first, second = (axis for axis in range(3) if axis != block.split)
    pairs = layers(block, first, []) + layers(block, second, [first] * block.is_box)
    return [(block.array[ghosts], block.array[cells]) for ghosts, cells in pairs]


def faces(block: Block, are_whole: bool) -> list[tuple[View, View]]:
    return layers(block, block.split, range(3) if are_whole else [])


def by_slices(before: Copies, link: Link, during: Copies, after: Copies) -> Call:
    start, wait = link

    def exchange() -> None:
        for dst, src in before:
            dst[...] = src
        start()
        for dst, src in during:
            dst[...] = src
        wait()
        for dst, src in after:
            dst[...] = src

    return exchange


def around(block: Block, link: Link, pack: Copies, unpack: Copies) -> Call:
    """A box sends its faces with the ghosts that the local copies have filled."""
    if block.is_box:
        return by_slices(wraps(block) + pack, link, [], unpack)
    return by_slices(pack, link, wraps(block), unpack)


def packed(block: Block, link: Callable[[Array, Array], Link], room: Array | None = None) -> Call:
    """Packs both faces into one buffer. `room` holds the one to send and the one that arrives."""
    u, pairs = block.array, faces(block, block.is_box)
    sent, received = room if room is not None else np.zeros((2, 2, *u[pairs[0][0]].shape))
    pack = [(buffer, u[cells]) for buffer, (_, cells) in zip(sent, pairs, strict=True)]
    unpack = [(u[ghosts], buffer) for buffer, (ghosts, _) in zip(received, pairs, strict=True)]
    return around(block, link(sent, received), pack, unpack)


def indexed(block: Block, link: Callable[[Array, Array], Link]) -> Call:
    """Lists of indices take the fewest calls of NumPy, and visit each row of the array once."""
    flat, remote = block.flat, block.is_remote
    far_cells, far_ghosts = block.mirrored[remote], block.ghosts[remote]
    near_cells, near_ghosts = block.mirrored[~remote], block.ghosts[~remote]
    sent, received = np.zeros((2, far_cells.size))
    local, take = np.zeros(near_cells.size), flat.take
    start, wait = link(sent, received)

    def exchange() -> None:
        take(far_cells, None, sent, "wrap")
        start()
        flat[near_ghosts] = take(near_cells, None, local, "wrap")
        wait()
        flat[far_ghosts] = received

    return exchange


def through_shared_memory(stack: ExitStack, block: Block) -> Call:
    """Unpacks straight from the peer's buffer. Two buffers in turn need only one barrier."""
    shape = (2, 2, 2, *block.array[faces(block, block.is_box)[0][0]].shape)
    window = MPI.Win.Allocate_shared(8 * int(np.prod(shape)) * PID, 8, comm=WORLD)
    stack.callback(window.Free)
    memory = np.asarray(window.Shared_query(1)[0]).view(float).reshape(shape)
    link = (tuple, window.Fence)
    turns = [packed(block, lambda *_: link, room[:: PEER - PID]) for room in memory]

    def exchange() -> None:
        turns.reverse()
        turns[0]()

    return exchange


def all_subarrays(stack: ExitStack, block: Block) -> Call:
    """One neighbourhood collective, which also makes the local copies."""
    n = block.cells
    ghost = {-1: slice(0, 1), 0: slice(1, -1), 1: slice(n + 1, n + 2)}
    cell = {-1: slice(n, n + 1), 0: slice(1, -1), 1: slice(1, 2)}
    steps = [s for s in product(ghost, repeat=3) if any(s) and (block.is_box or s.count(0) == 2)]
    groups = [[s for s in steps if bool(s[block.split]) == is_far] for is_far in (False, True)]

    def side(part: dict[int, slice]) -> Any:
        views = [[tuple(part[i] for i in step) for step in group] for group in groups]
        return block.array, (1, 1), (0, 0), [datatype(stack, block, each) for each in views]

    return partial(neighbours(stack, [PID, PEER]).Neighbor_alltoallw, side(cell), side(ghost))


def halos(stack: ExitStack, block: Block) -> Ways:
    u, one_node, graph = block.array, is_one_node(), neighbours(stack, [PEER])
    eager = EAGER_ON_NODE if one_node else EAGER_ON_TCP
    links: dict[str, Callable[[Array, Array], Link]] = {
        "persistent": lambda s, r: persistent(stack, [s], [r]),
        "pieces": lambda s, r: in_pieces(stack, [s], [r], eager),
        "Neighbor_alltoall": lambda s, r: (
            partial(graph.Neighbor_alltoall, message(s), message(r)),
            tuple,
        ),
    }
    ways = {}
    for name, link in links.items():
        ways[f"slices, {name}"] = packed(block, link)
        ways[f"indices, {name}"] = indexed(block, link)

    ghosts, cells = zip(*faces(block, block.is_box), strict=True)
    sent, received = ([(u, 1, datatype(stack, block, views))] for views in (cells, ghosts))
    ways["subarrays, persistent"] = around(block, persistent(stack, sent, received), [], [])
    ways["subarrays, Neighbor_alltoallw"] = all_subarrays(stack, block)
    if block.split == 0:
        ghosts, cells = zip(*faces(block, True), strict=True)
        for name, size in ("planes", u.nbytes), ("planes, pieces", eager):
            planes = in_pieces(stack, [u[c] for c in cells], [u[g] for g in ghosts], size)
            ways[name] = by_slices(wraps(block), planes, [], [])
    if one_node:
        ways["slices, shared window"] = through_shared_memory(stack, block)
    for name, exchange in ways.items():
        yield name, block.step(exchange)
