"""A context's life, and what it tells about itself."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import rdma4py
from rdma4py import Status
from samples import check_same, refused

HEADER = (Path(__file__).parents[3] / "include" / "rdma.h").read_text()


def test_a_first_program():
    with rdma4py.Context() as ctx:
        right = (ctx.pid + 1) % ctx.nprocs
        u = ctx.zeros((100, 50), "f8")
        v = np.zeros(1000)
        ctx.register_global(v)
        start = np.arange(5000.0).reshape(100, 50)
        u[...] = start + 10_000 * ctx.pid
        ctx.put(u[-2, :], right, u[0, :])
        ctx.get(right, u[:, 1], v[:100])
        ctx.accumulate(np.ones(10), right, v[100:110], op="sum")
        ctx.accumulate_indexed(1.0, v, np.array([5, 999]))
        total = ctx.allreduce(np.array([ctx.pid]), op="sum")
        ctx.fence()

    check_same(u[0], start[-2] + 10_000 * ((ctx.pid - 1) % ctx.nprocs))
    check_same(u[1:], start[1:] + 10_000 * ctx.pid)
    expected = np.concatenate([start[:, 1] + 10_000 * right, np.ones(10), np.zeros(890)])
    expected[[5, 999]] += ctx.nprocs if ctx.pid == 0 else 0
    check_same(v, expected)
    check_same(total, [sum(range(ctx.nprocs))])


def test_contexts_are_independent_and_close_once(ctx, right):
    u = ctx.zeros(1)
    other = rdma4py.Context()
    queue, count = other.thread_queue(0), other.allreduce(1)
    with refused("no global region", Status.UNREGISTERED):
        other.put(1, right, u)
    ctx.fence()
    assert repr(other) == f"<rdma4py.Context: pid {ctx.pid} of {ctx.nprocs}>"
    assert not other.closed
    other.close()
    other.finalize()
    assert count == 0
    assert other.closed
    assert queue.closed
    assert repr(other).endswith(", closed>")
    for call in [other.fence, other.inbox, other.describe, other.stats, other.discard]:
        with refused("the context is closed"):
            call()
    for call in [other.zeros, other.allreduce, other.thread_queue, other.transport_name]:
        with refused("the context is closed"):
            call(0)
    for call in [other.register_global, other.register_local, other.deregister, other.free]:
        with refused("the context is closed"):
            call(u)
    for call in [other.put, queue.put, queue.fetch_op]:
        with refused("the context is closed"):
            call(1, 0, u)


def names_in(enum):
    """The enumerators of a C enum, whose values count from 0."""
    body = re.search(rf"typedef enum {{([^}}]*)}} {enum};", HEADER)[1]
    body = re.sub(r"/\*.*?\*/", "", body, flags=re.DOTALL)
    return [name.strip().removesuffix(" = 0") for name in body.split(",")]


def test_enums_and_the_version_are_the_header_s():
    statuses = {f"RDMA_ERR_{status.name}": status.value for status in Status}
    assert {name: k for k, name in enumerate(names_in("rdma_status_t")) if k} == statuses
    assert names_in("rdma_stat_t") == [f"RDMA_STAT_{f.upper()}" for f in rdma4py.Stats._fields]
    assert rdma4py.__version__ == ".".join(re.findall(r"#define RDMA_VERSION_\w+ (\d+)", HEADER))


def test_statistics(ctx, right):
    u = ctx.zeros(1000)
    ctx.stats_start()
    ctx.put(u, right, u)
    ctx.fence()
    amount = u.nbytes if ctx.nprocs > 1 else 0
    assert ctx.stats()[:5] == (1, amount, amount, amount, amount)
    ctx.allreduce(1)
    ctx.fetch_op(1, right, u[:1])
    ctx.fetch_op(1, right, u[:1])
    ctx.fence()
    stats = ctx.stats()
    assert (stats.supersteps, stats.collectives, stats.atomics, stats.exchanges) == (2, 1, 2, 0)
    ctx.stats_start()
    assert ctx.stats().supersteps == 0


def test_describe_and_transports(ctx, right):
    facts = ctx.describe()
    values = [value for group in facts.values() for value in group.values()]
    assert any(rdma4py.__version__ in value for value in values)
    assert any("RDMA_TRANSPORT" in group for group in facts.values())
    assert ctx.transport_name(ctx.pid) == "self"
    assert (ctx.transport_name(right) in ("shm", "rma", "msg")) == (right != ctx.pid)
    with refused(f"pid {ctx.nprocs} is not in", Status.PID):
        ctx.transport_name(ctx.nprocs)


def test_an_error_can_be_pickled(ctx):
    with pytest.raises(rdma4py.Error) as caught:
        ctx.send(b"a", -1)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.status) == (str(caught.value), Status.PID)
