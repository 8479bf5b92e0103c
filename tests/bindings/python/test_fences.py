"""The split fence, the peer fence, discard(), and the order of thread queues."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rdma4py import Queue, Status
from samples import check_same, refused, sample


@pytest.mark.parametrize("among_peers", [False, True])
def test_a_split_fence(ctx, left, right, among_peers):
    u = ctx.zeros(10_000)
    ctx.put(sample(ctx.pid, u.shape), right, u)
    count = ctx.allreduce(1)
    if among_peers:
        ctx.fence_peers_begin([left, right])
    else:
        ctx.fence_begin()
    for call in [ctx.fence, ctx.fence_begin, ctx.discard, ctx.close, lambda: ctx.zeros(1)]:
        with refused("fence", Status.BUSY):
            call()
    with refused("fence", Status.BUSY):
        ctx.put(1, right, u)
    with refused("fence", Status.BUSY):
        ctx.get_indexed(u.ravel(), [0])
    while not ctx.fence_test():
        pass
    ctx.fence_end()
    check_same(u, sample(left, u.shape))
    assert count == (0 if among_peers else ctx.nprocs)
    ctx.fence()
    assert count == ctx.nprocs


def test_only_an_open_fence_can_end(ctx):
    for call in [ctx.fence_test, ctx.fence_end]:
        with refused("fence"):
            call()


def test_pairs_run_their_own_numbers_of_supersteps(ctx):
    u = ctx.zeros(1, int)
    partner = min(ctx.pid ^ 1, ctx.nprocs - 1)
    lists = [[partner], (None, partner, partner), np.array([partner]), {partner, ctx.pid}]
    steps = len(lists) + ctx.pid // 2
    for step in range(steps):
        ctx.accumulate(1, partner, u)
        ctx.fence_peers(lists[step % len(lists)])
        assert u[0] == step + 1


def test_a_refused_peer_fence_keeps_the_queue(ctx, left, right):
    u = ctx.zeros(1)
    ctx.put(1, right, u)
    for call in [ctx.fence_peers, ctx.fence_peers_begin]:
        with refused("pids must be a list"):
            call(right)
        with refused("must be an integer"):
            call([0.0])
        with refused("pid", Status.PID):
            call([ctx.nprocs])
        if ctx.nprocs > 1:
            with refused(f"pid {right}", Status.BUSY):
                call([])
    ctx.fence_peers([left, right])
    assert u[0] == 1


def test_discard_drops_all_but_the_inbox(ctx, right):
    u = ctx.zeros(100)
    ctx.send(b"kept", right)
    ctx.fence()
    ctx.put(np.ones(100), right, u)
    ctx.thread_queue(2).put(1, right, u)
    ctx.send(b"dropped", right)
    count = ctx.allreduce(1)
    ctx.discard()
    assert [bytes(message.data) for message in ctx.inbox()] == [b"kept"]
    ctx.fence()
    assert not u.any()
    assert not count
    assert ctx.inbox() == []


def test_thread_queues_follow_the_context_by_their_index(ctx, left, right):
    u = ctx.zeros(4, int)

    def work(queue, digit):
        assert isinstance(queue, Queue)
        assert (queue.pid, queue.nprocs) == (ctx.pid, ctx.nprocs)
        queue.accumulate(10, right, u[:2], "product")
        queue.accumulate(digit, right, u[:1])
        queue.accumulate_indexed(digit, u, [1], pids=right)
        queue.put_at(digit, right, u, 2)
        queue.send(digit, right)
        return queue.fetch_op(1, right, u[3, ...]), queue.get(right, u)

    with ThreadPoolExecutor(3) as pool:
        futures = {k: pool.submit(work, ctx.thread_queue(k), k + 2) for k in (7, 0, 3)}
    results = [work(ctx, 1), *(futures[k].result() for k in (0, 3, 7))]
    ctx.fence()
    assert u.tolist() == [1259, 1259, 9, 4]
    assert [(m.pid, m.data[0]) for m in ctx.inbox(int)] == [(left, k) for k in (1, 2, 5, 9)]
    assert [(old, got.any()) for old, got in results] == [(k, False) for k in range(4)]
    with refused("index is 1024"):
        ctx.thread_queue(1024)
