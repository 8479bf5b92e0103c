"""Memory lasts while the library or an array may use it, and no longer."""

import copy
import gc
import os
import pickle
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

import rdma4py

# In elements: the largest source that a call copies, the next one, and a large transfer.
SIZES = [8, 9, 40_000]


def scribble(count):
    """Overwrites the memory that arrays of this size have just given up."""
    junk = [np.full(count, -1.0) for _ in range(8)]
    del junk


class Watch:
    """Passes arrays through, and tells how many of them are still alive."""

    def __init__(self):
        self.references = []

    def __call__(self, array):
        self.references.append(weakref.ref(array))
        return array

    def alive(self):
        return sum(reference() is not None for reference in self.references)


@pytest.fixture
def watch():
    return Watch()


def whole_fence(ctx, _peers, meanwhile):
    meanwhile()
    ctx.fence()


def split_fence(ctx, _peers, meanwhile):
    ctx.fence_begin()
    while not ctx.fence_test():
        pass
    meanwhile()
    ctx.fence_end()


def peer_fence(ctx, peers, meanwhile):
    meanwhile()
    ctx.fence_peers(peers)


def split_peer_fence(ctx, peers, meanwhile):
    ctx.fence_peers_begin(peers)
    meanwhile()
    ctx.fence_end()


@pytest.mark.parametrize("count", SIZES)
@pytest.mark.parametrize("fence", [whole_fence, split_fence, peer_fence, split_peer_fence])
def test_temporaries_of_transfers_last_until_the_fence(ctx, left, right, watch, fence, count):
    u = ctx.zeros((5, count))
    queue = ctx.thread_queue(0)
    ctx.put(watch(np.full(count, ctx.pid + 1.0)), right, u[0])
    ctx.put(watch(np.full(2 * count, ctx.pid + 1.0))[::-2], right, u[1])
    ctx.accumulate(watch(np.full(count, ctx.pid + 1.0)), right, u[2])
    queue.put_at(watch(np.full(count, ctx.pid + 1.0)), right, u, 3 * count)
    ctx.put(ctx.pid + 1.0, right, u[4])
    watch(ctx.get(right, u[0]))
    watch(queue.get_indexed(u, [0], pids=right))
    watch(ctx.fetch_op(0.0, right, u[4, :1]))
    watch(ctx.compare_swap(-5.0, 0.0, right, u[4, :1]))
    del queue

    def meanwhile():
        assert watch.alive() == (4 if count * 8 <= 64 else 8)
        scribble(count), scribble(2 * count), scribble(1)

    fence(ctx, {left, right}, meanwhile)
    assert watch.alive() == 0
    assert (u == left + 1).all()
    ctx.free(u)


@pytest.mark.parametrize("count", SIZES[1:])
@pytest.mark.parametrize("fence", [whole_fence, split_fence])
def test_temporaries_of_collectives_last_until_a_global_fence(ctx, watch, fence, count):
    total = ctx.allreduce(watch(np.ones(count)))
    results = Watch()
    results(ctx.allgather(np.ones(count)))
    results(ctx.broadcast(np.ones(count)))
    results(ctx.exscan(np.ones(count)))
    results(ctx.allreduce_exact(rdma4py.ExactSum(1.0)))
    for local in (peer_fence, split_peer_fence):
        local(ctx, [], lambda: scribble(count))

    def meanwhile():
        assert results.alive() == 4
        scribble(count)

    fence(ctx, None, meanwhile)
    assert watch.alive() == results.alive() == 0
    assert (total == ctx.nprocs).all()


@pytest.mark.parametrize("fence", [whole_fence, split_fence])
def test_a_refused_fence_keeps_what_is_queued(ctx, right, watch, fence):
    if ctx.nprocs == 1:
        pytest.skip("one process cannot disagree")
    u = ctx.zeros(1000)
    ctx.put(watch(np.ones(1000)), right, u)
    if ctx.pid == 0:
        total = ctx.allreduce(watch(np.ones(1000)))
    with pytest.raises(rdma4py.Error, match="collective"):
        fence(ctx, None, lambda: None)
    assert watch.alive() == 1 + (ctx.pid == 0)
    scribble(1000)
    if ctx.pid != 0:
        total = ctx.allreduce(np.ones(1000))
    ctx.fence()
    assert (u == 1).all()
    assert (total == ctx.nprocs).all()
    assert watch.alive() == 0
    ctx.free(u)


def test_discard_and_a_refused_call_keep_nothing(ctx, right, watch):
    u = ctx.zeros(1000)
    with pytest.raises(rdma4py.Error):
        ctx.put(watch(np.ones(1000)), ctx.nprocs, u)
    assert watch.alive() == 0
    ctx.thread_queue(1).put(watch(np.ones(1000)), right, u)
    watch(ctx.get(right, u))
    watch(ctx.allreduce(watch(np.ones(1000))))
    assert watch.alive() == 4
    ctx.discard()
    assert watch.alive() == 0
    ctx.fence()
    assert not u.any()
    ctx.free(u)


def test_a_refused_discard_keeps_the_arrays(ctx, watch):
    watch(ctx.allreduce(watch(np.ones(1000))))
    ctx.fence_begin()
    for call in (ctx.discard, ctx.fence, ctx.fence_begin, ctx.close):
        with pytest.raises(rdma4py.Error):
            call()
    assert watch.alive() == 2
    ctx.fence_end()
    assert watch.alive() == 0


def test_a_finalizer_may_queue_for_the_next_fence(ctx, right, watch):
    u = ctx.zeros(1000)
    results = []
    source = np.ones(1000)
    weakref.finalize(source, lambda: ctx.put(watch(np.full(1000, 2.0)), right, u))
    weakref.finalize(source, lambda: results.append(ctx.allreduce(watch(np.ones(1000)))))
    ctx.put(source, right, u)
    ctx.allreduce(np.ones(1000))
    del source
    ctx.fence()
    assert watch.alive() == 2
    scribble(1000)
    ctx.fence()
    assert (u == 2).all()
    assert (results[0] == ctx.nprocs).all()
    ctx.free(u)


def test_a_registered_array_lasts_until_it_is_deregistered(ctx, left, right, watch):
    ctx.register_global(watch(np.zeros(1000)))
    scribble(1000)
    ctx.put(ctx.pid + 1.0, right, watch.references[0]())
    ctx.fence()
    assert (watch.references[0]() == left + 1).all()
    ctx.deregister(watch.references[0]())
    assert watch.alive() == 0


def test_an_array_in_use_cannot_be_resized(ctx, right):
    registered, source, result = np.zeros(1000), np.ones(1000), np.ones(1000)
    buffer, block = bytearray(1000), ctx.zeros(1000)
    ctx.register_global(registered)
    ctx.register_global(buffer)
    ctx.put(source, right, registered)
    ctx.get(right, registered, result)
    # Another variable for an array would be enough to make NumPy refuse.
    with pytest.raises(ValueError, match="resize"):
        registered.resize(9000)
    with pytest.raises(ValueError, match="resize"):
        source.resize(9000)
    with pytest.raises(ValueError, match="resize"):
        result.resize(9000)
    with pytest.raises(ValueError, match="resize"):
        block.resize(9000, refcheck=False)
    with pytest.raises(BufferError):
        buffer.extend(bytes(9000))
    ctx.fence()
    ctx.deregister(registered)
    ctx.deregister(buffer)
    ctx.free(block)
    registered.resize(9000)
    source.resize(9000)
    result.resize(9000)
    buffer.extend(bytes(9000))


def test_messages_outlive_their_fence(ctx, left, right):
    ctx.send(np.full(1000, ctx.pid), right)
    ctx.fence()
    (message,) = ctx.inbox(int)
    for _ in range(3):
        ctx.send(np.full(1000, -1), right)
        ctx.fence()
    assert (message.data == left).all()


def numbered_views(ctx):
    """Views of a private block and of two shared ones, and their contents."""
    blocks = [ctx.zeros(count) for count in (10, 5000, 300_000)]
    for block in blocks:
        block[:] = np.arange(block.size)
    return blocks, [(block[1::2], np.arange(1, block.size, 2)) for block in blocks]


def check_views(ctx, views):
    """New blocks would take the place of any that had been freed."""
    blocks = [ctx.zeros(2 * view.size) for view, _ in views]
    for block, (view, contents) in zip(blocks, views, strict=True):
        block[:] = -1
        assert (view == contents).all()
        view[:] = 7
        assert (block == -1).all()
        ctx.free(block)


def test_views_of_zeros_outlive_free(ctx, right):
    blocks, views = numbered_views(ctx)
    while blocks:
        ctx.free(blocks.pop())
    with pytest.raises(rdma4py.Error, match="view of an array from zeros"):
        ctx.put(1.0, right, views[1][0])
    check_views(ctx, views)


def close(other):
    other.close()


def drop(_other):
    pass


def drop_in_a_cycle(other):
    other.queues = [other.thread_queue(0)]


def drop_in_a_split_fence(other):
    other.fence_begin()


def drop_in_a_fence_under_way(other):
    other.fence_begin()
    while not other.fence_test():
        pass


def fail_in_with(other):
    with pytest.raises(KeyError), other:
        raise KeyError


ENDS = [
    close,
    drop,
    drop_in_a_cycle,
    drop_in_a_split_fence,
    drop_in_a_fence_under_way,
    fail_in_with,
]


@pytest.mark.parametrize("end", ENDS)
def test_a_context_that_ends_lets_go_of_its_arrays(ctx, right, watch, end):
    other = watch(rdma4py.Context())
    views = numbered_views(other)[1]
    registered = watch(np.zeros(40_000))
    other.register_global(registered)
    other.put(watch(np.ones(40_000)), right, registered)
    watch(other.allreduce(watch(np.ones(1000))))
    end(other)
    del other, registered
    gc.collect()
    if end in (drop_in_a_split_fence, drop_in_a_fence_under_way):
        assert watch.alive() == 5
        ctx.fence()
    assert watch.alive() == 0
    scribble(40_000)
    rdma4py.Context().close()
    check_views(ctx, views)


def drop_here(holder):
    holder.clear()


def drop_on_another_thread(holder):
    thread = threading.Thread(target=holder.clear)
    thread.start()
    thread.join()


def collect(holder):
    holder[0].itself = holder[0]
    holder.clear()
    gc.collect()


@pytest.mark.parametrize("let_go", [drop_here, drop_on_another_thread, collect])
def test_dropping_a_context_waits_for_nobody(ctx, let_go):
    holder = [rdma4py.Context()]
    if ctx.pid == 0:
        let_go(holder)
    # The others have not let go yet, so a collective call above would never reach this.
    ctx.fence()
    if ctx.pid != 0:
        with pytest.raises(rdma4py.Error, match="different collective calls") as caught:
            holder[0].fence()
        assert caught.value.status == rdma4py.Status.MISMATCH
        holder[0].close()


@pytest.mark.parametrize("tests", [0, 20])
def test_one_process_drops_a_context_in_a_split_fence(ctx, right, tests):
    other = rdma4py.Context()
    u = other.zeros(40_000)
    other.put(np.ones(40_000), right, u)
    other.fence_begin()
    if ctx.pid == 0:
        for _ in range(tests):
            other.fence_test()
        del other
        scribble(40_000)
    ctx.fence()
    if ctx.pid != 0:
        try:
            other.fence_end()
        except rdma4py.Error:
            assert not u.any()
        else:
            assert (u == 1).all()
        other.close()


def test_close_waits_for_nobody_while_an_exception_is_handled(ctx):
    other = rdma4py.Context()
    if ctx.pid == 0:
        with pytest.raises(KeyError):  # noqa: PT012
            try:
                raise KeyError
            finally:
                other.close()
        assert other.closed
    ctx.fence()
    other.close()


def test_a_closed_context_refuses_every_call(ctx):
    with rdma4py.Context() as other:
        u, queue = other.zeros(10), other.thread_queue(0)
    other.close()
    unopened = rdma4py.Context.__new__(rdma4py.Context)
    for it in (other, unopened):
        calls = [
            *[(it.fence,), (it.fence_begin,), (it.fence_test,), (it.fence_end,), (it.discard,)],
            *[(it.fence_peers, []), (it.zeros, 1), (it.free, u), (it.register_global, u)],
            *[(it.register_local, u), (it.deregister, u), (it.allreduce, u), (it.inbox,)],
            *[(it.stats,), (it.describe,), (it.transport_name, 0), (it.thread_queue, 0)],
        ]
        for each in (it, queue):
            calls += [(each.put, u, 0, u), (each.get_at, 0, u, 0, u), (each.send, u, 0)]
            calls += [(each.get_indexed, u, [0]), (each.fetch_op, 1.0, 0, u[:1])]
        for call, *arguments in calls:
            with pytest.raises(rdma4py.Error, match="closed"):
                call(*arguments)
    with pytest.raises(rdma4py.Error, match="only once"):
        other.__init__()
    assert (other.pid, other.closed, queue.closed) == (ctx.pid, True, True)


def test_an_argument_that_closes_the_context():
    class Closes:
        def __index__(self):
            other.close()
            return 0

    other = rdma4py.Context()
    u = other.zeros(1000)
    with pytest.raises(rdma4py.Error, match="closed"):
        other.put_at(np.ones(1000), 0, u, Closes())


def test_contexts_cannot_be_copied_but_errors_can(ctx):
    for it in (ctx, ctx.thread_queue(0)):
        for duplicate in (copy.copy, copy.deepcopy, pickle.dumps, lambda x: pickle.dumps(x, 0)):
            with pytest.raises(TypeError, match="pickle"):
                duplicate(it)
    for arguments in [(ctx.nprocs,), ("a",)]:
        with pytest.raises(rdma4py.Error) as caught:
            ctx.transport_name(*arguments)
        error = caught.value
        for twin in (copy.copy(error), pickle.loads(pickle.dumps(error))):
            assert (type(twin), str(twin), twin.status) == (type(error), str(error), error.status)


def footprint():
    """What this process alone holds, in MiB, mappings and files. Other jobs use /dev/shm too."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    kib = sum(int(status[name].split()[0]) for name in ("RssAnon", "RssShmem"))
    shared = Path("/proc/self/maps").read_text().count(" rw-s ")
    return np.array([kib / 1024, shared, len(list(Path("/proc/self/fd").iterdir()))])


def check_no_growth(step, count):
    """Each step fills 4 MiB. The sanitizer holds on to freed memory."""
    for _ in range(2):
        step()
    before = footprint()
    for _ in range(count):
        step()
    mib, mappings, files = footprint() - before
    assert mib < count or "asan" in os.environ.get("LD_PRELOAD", "")
    assert mappings < count / 2
    assert files < count / 2


def test_a_loop_of_zeros_and_free_does_not_grow(ctx):
    def step():
        u = ctx.zeros(1 << 19)
        u[:] = 1
        ctx.free(u)

    check_no_growth(step, 12)


@pytest.mark.parametrize("end", [close, drop, drop_in_a_split_fence])
def test_a_loop_of_contexts_does_not_grow(end):
    def step():
        other = rdma4py.Context()
        other.zeros(1 << 19)[:] = 1
        end(other)

    check_no_growth(step, 6)


def test_supersteps_leak_no_objects(ctx, right):
    u, source, dtype = ctx.zeros(100), np.ones(100), np.dtype(float)

    def steps():
        for _ in range(100):
            ctx.put(source, right, u)
            ctx.get(right, u[::2])
            ctx.accumulate_indexed(1.0, u, [1, 2])
            ctx.fetch_op(1.0, right, u[:1])
            ctx.allreduce(source)
            ctx.thread_queue(0).send(source, right)
            with pytest.raises(rdma4py.Error):
                ctx.put(source[1:], right, u)
            ctx.fence_peers(range(ctx.nprocs))
            ctx.inbox(float)
            ctx.fence()
        gc.collect()
        objects = (u, source, dtype, ctx, rdma4py.Queue, rdma4py.Error)
        return [sys.getrefcount(each) for each in objects], sys.getallocatedblocks()

    (counts, blocks), (later_counts, later_blocks) = steps(), steps()
    assert later_counts == counts
    assert later_blocks < blocks + 50
    ctx.free(u)
